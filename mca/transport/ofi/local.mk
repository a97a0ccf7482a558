if BUILD_transport_ofi
pluginexec_PROGRAMS += lib/sonde/mca_transport_ofi.so
endif
lib_sonde_mca_transport_ofi_so_SOURCES = $(FABRIC_COMMON) mca/transport/ofi/ofi.c \
	mca/transport/ofi/ofi.h mca/transport/ofi/cxi.c mca/transport/ofi/driver.c \
	mca/transport/ofi/endpoint.c mca/transport/ofi/provider.c
lib_sonde_mca_transport_ofi_so_CPPFLAGS = $(OFI_CPPFLAGS) $(AM_CPPFLAGS)
lib_sonde_mca_transport_ofi_so_LDFLAGS = $(call FABRIC_LINK_FLAGS,$(OFI_LIBS))
