if BUILD_transport_ucx
pluginexec_PROGRAMS += lib/sonde/mca_transport_ucx.so
endif
lib_sonde_mca_transport_ucx_so_SOURCES = $(FABRIC_COMMON) mca/transport/ucx/ucx.c \
	mca/transport/ucx/ucx.h mca/transport/ucx/log.c mca/transport/ucx/worker.c
lib_sonde_mca_transport_ucx_so_CPPFLAGS = $(UCX_CPPFLAGS) $(AM_CPPFLAGS)
lib_sonde_mca_transport_ucx_so_LDFLAGS = $(call FABRIC_LINK_FLAGS,$(UCX_LIBS))
