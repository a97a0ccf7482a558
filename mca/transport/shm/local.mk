pluginexec_PROGRAMS += lib/sonde/mca_transport_shm.so
lib_sonde_mca_transport_shm_so_SOURCES = mca/transport/shm/pool.c mca/transport/shm/receive.c \
	mca/transport/shm/send.c mca/transport/shm/shm.c mca/transport/shm/shm.h \
	mca/transport/shm/single_copy.c
lib_sonde_mca_transport_shm_so_LDFLAGS = $(PLUGIN_LINK_FLAGS)
