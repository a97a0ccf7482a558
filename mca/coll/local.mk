pluginexec_PROGRAMS += lib/sonde/mca_coll_ucc.so
lib_sonde_mca_coll_ucc_so_SOURCES = mca/coll/ucc/ucc.c mca/coll/ucc/interface.h
lib_sonde_mca_coll_ucc_so_LDFLAGS = $(PLUGIN_LINK_FLAGS)

pluginexec_PROGRAMS += lib/sonde/mca_coll_nccl.so
lib_sonde_mca_coll_nccl_so_SOURCES = mca/coll/nccl/nccl.c mca/coll/nccl/interface.h
lib_sonde_mca_coll_nccl_so_LDFLAGS = $(PLUGIN_LINK_FLAGS)
