pluginexec_PROGRAMS += lib/sonde/mca_transport_shm.so
lib_sonde_mca_transport_shm_so_SOURCES = mca/transport/shm/link.c mca/transport/shm/queue.h \
	mca/transport/shm/receive.c mca/transport/shm/ring.h mca/transport/shm/segment.c \
	mca/transport/shm/segment.h mca/transport/shm/send.c mca/transport/shm/shm.c \
	mca/transport/shm/shm.h mca/transport/shm/single_copy.c mca/transport/shm/waiters.h
lib_sonde_mca_transport_shm_so_LDFLAGS = $(PLUGIN_LINK_FLAGS)
