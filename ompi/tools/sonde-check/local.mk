bin_PROGRAMS += bin/sonde-check
bin_sonde_check_SOURCES = ompi/tools/sonde-check/check.h ompi/tools/sonde-check/findings.c \
	ompi/tools/sonde-check/findings.h ompi/tools/sonde-check/gpu.c ompi/tools/sonde-check/main.c \
	ompi/tools/sonde-check/rank.c
bin_sonde_check_LDADD = lib/libmpi_abi.so.1 $(LDADD) $(LIBEVENT_LIBS)
bin_sonde_check_LDFLAGS = $(TOOL_LINK_FLAGS)
