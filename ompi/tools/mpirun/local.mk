bin_PROGRAMS += bin/mpirun
bin_mpirun_SOURCES = \
	ompi/tools/mpirun/brief.c \
	ompi/tools/mpirun/connection.c ompi/tools/mpirun/connection.h \
	ompi/tools/mpirun/deputy.c ompi/tools/mpirun/deputy.h \
	ompi/tools/mpirun/ending.c ompi/tools/mpirun/ending.h \
	ompi/tools/mpirun/family.c ompi/tools/mpirun/family.h \
	ompi/tools/mpirun/handover.c \
	ompi/tools/mpirun/hostfile.c ompi/tools/mpirun/hostfile.h \
	ompi/tools/mpirun/job.c ompi/tools/mpirun/job.h \
	ompi/tools/mpirun/layout.c ompi/tools/mpirun/layout.h \
	ompi/tools/mpirun/loop.c ompi/tools/mpirun/loop.h \
	ompi/tools/mpirun/main.c \
	ompi/tools/mpirun/options.c ompi/tools/mpirun/options.h \
	ompi/tools/mpirun/output.c ompi/tools/mpirun/output.h \
	ompi/tools/mpirun/placement.c ompi/tools/mpirun/placement.h \
	ompi/tools/mpirun/relay.c ompi/tools/mpirun/relay.h \
	ompi/tools/mpirun/server.c ompi/tools/mpirun/server.h \
	ompi/tools/mpirun/spawn.c ompi/tools/mpirun/spawn.h \
	ompi/tools/mpirun/stall.c ompi/tools/mpirun/stall.h $(PICTURE_SOURCES) \
	ompi/tools/mpirun/start.c ompi/tools/mpirun/start.h \
	ompi/tools/mpirun/texts.c ompi/tools/mpirun/texts.h
bin_mpirun_LDADD = $(LDADD) $(HWLOC_LIBS) $(LIBEVENT_LIBS)
bin_mpirun_LDFLAGS = $(TOOL_LINK_FLAGS)

LINKS += bin/mpiexec=mpirun
