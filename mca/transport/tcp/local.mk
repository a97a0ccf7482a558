pluginexec_PROGRAMS += lib/sonde/mca_transport_tcp.so
lib_sonde_mca_transport_tcp_so_SOURCES = mca/transport/tcp/connection.c mca/transport/tcp/dial.c \
	mca/transport/tcp/link.c mca/transport/tcp/output.c \
	mca/transport/tcp/tcp.c mca/transport/tcp/tcp.h mca/transport/tcp/wire.h
lib_sonde_mca_transport_tcp_so_LDFLAGS = $(PLUGIN_LINK_FLAGS)
