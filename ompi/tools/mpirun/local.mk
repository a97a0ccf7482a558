include ompi/tools/mpirun/cli/local.mk
include ompi/tools/mpirun/placement/local.mk

bin_PROGRAMS += bin/mpirun
bin_mpirun_SOURCES = $(MPIRUN_CLI_SOURCES) $(MPIRUN_PLACEMENT_SOURCES) \
	ompi/tools/mpirun/daemon/brief.c \
	ompi/tools/mpirun/pmi/connection.c ompi/tools/mpirun/pmi/connection.h \
	ompi/tools/mpirun/daemon/deputy.c ompi/tools/mpirun/daemon/deputy.h \
	ompi/tools/mpirun/daemon/ending.c ompi/tools/mpirun/daemon/ending.h \
	ompi/tools/mpirun/daemon/family.c ompi/tools/mpirun/daemon/family.h \
	ompi/tools/mpirun/daemon/handover.c \
	ompi/tools/mpirun/daemon/job.c ompi/tools/mpirun/daemon/job.h \
	ompi/tools/mpirun/daemon/loop.c ompi/tools/mpirun/daemon/loop.h \
	ompi/tools/mpirun/main.c \
	ompi/tools/mpirun/stdio/output.c ompi/tools/mpirun/stdio/output.h \
	ompi/tools/mpirun/daemon/relay.c ompi/tools/mpirun/daemon/relay.h \
	ompi/tools/mpirun/pmi/server.c ompi/tools/mpirun/pmi/server.h \
	ompi/tools/mpirun/daemon/spawn.c ompi/tools/mpirun/daemon/spawn.h \
	ompi/tools/mpirun/daemon/stall.c ompi/tools/mpirun/daemon/stall.h $(PICTURE_SOURCES) \
	ompi/tools/mpirun/daemon/start.c ompi/tools/mpirun/daemon/start.h \
	ompi/tools/mpirun/texts.c ompi/tools/mpirun/texts.h
bin_mpirun_LDADD = $(LDADD) $(HWLOC_LIBS) $(LIBEVENT_LIBS)
bin_mpirun_LDFLAGS = $(TOOL_LINK_FLAGS)

LINKS += bin/mpiexec=mpirun
