include ompi/tools/mpirun/cli/local.mk
include ompi/tools/mpirun/placement/local.mk

bin_PROGRAMS += bin/mpirun
bin_mpirun_SOURCES = $(MPIRUN_CLI_SOURCES) $(MPIRUN_PLACEMENT_SOURCES) $(PICTURE_SOURCES) \
	ompi/tools/mpirun/daemon/blocked.c ompi/tools/mpirun/daemon/blocked.h \
	ompi/tools/mpirun/daemon/daemon.c ompi/tools/mpirun/daemon/daemon.h \
	ompi/tools/mpirun/daemon/host.c ompi/tools/mpirun/daemon/host.h \
	ompi/tools/mpirun/daemon/ranks.c ompi/tools/mpirun/daemon/ranks.h \
	ompi/tools/mpirun/daemon/signals.c ompi/tools/mpirun/daemon/signals.h \
	ompi/tools/mpirun/daemon/start.c ompi/tools/mpirun/daemon/start.h \
	ompi/tools/mpirun/job/control.c ompi/tools/mpirun/job/control.h \
	ompi/tools/mpirun/job/debugger.c ompi/tools/mpirun/job/debugger.h \
	ompi/tools/mpirun/job/ending.c ompi/tools/mpirun/job/ending.h \
	ompi/tools/mpirun/job/exchange.c ompi/tools/mpirun/job/exchange.h \
	ompi/tools/mpirun/job/job.c ompi/tools/mpirun/job/job.h \
	ompi/tools/mpirun/job/launch.c ompi/tools/mpirun/job/launch.h \
	ompi/tools/mpirun/job/requests.c ompi/tools/mpirun/job/requests.h \
	ompi/tools/mpirun/job/spawn.c ompi/tools/mpirun/job/spawn.h \
	ompi/tools/mpirun/job/stacks.c ompi/tools/mpirun/job/stacks.h \
	ompi/tools/mpirun/job/stall.c ompi/tools/mpirun/job/stall.h \
	ompi/tools/mpirun/pmi/cache.c ompi/tools/mpirun/pmi/cache.h \
	ompi/tools/mpirun/pmi/connection.c ompi/tools/mpirun/pmi/connection.h \
	ompi/tools/mpirun/pmi/fence.c ompi/tools/mpirun/pmi/fence.h \
	ompi/tools/mpirun/pmi/server.c ompi/tools/mpirun/pmi/server.h \
	ompi/tools/mpirun/stdio/feed.c ompi/tools/mpirun/stdio/feed.h \
	ompi/tools/mpirun/stdio/input.c ompi/tools/mpirun/stdio/input.h \
	ompi/tools/mpirun/stdio/output.c ompi/tools/mpirun/stdio/output.h \
	ompi/tools/mpirun/stdio/sink.c ompi/tools/mpirun/stdio/sink.h \
	ompi/tools/mpirun/stdio/streams.c ompi/tools/mpirun/stdio/streams.h \
	ompi/tools/mpirun/tree/agent.c ompi/tools/mpirun/tree/agent.h \
	ompi/tools/mpirun/tree/link.c ompi/tools/mpirun/tree/link.h \
	ompi/tools/mpirun/tree/message.c ompi/tools/mpirun/tree/message.h \
	ompi/tools/mpirun/tree/node.c ompi/tools/mpirun/tree/node.h \
	ompi/tools/mpirun/tree/records.c ompi/tools/mpirun/tree/records.h \
	ompi/tools/mpirun/tree/root.c ompi/tools/mpirun/tree/root.h \
	ompi/tools/mpirun/tree/starter.c ompi/tools/mpirun/tree/starter.h \
	ompi/tools/mpirun/family.c ompi/tools/mpirun/family.h \
	ompi/tools/mpirun/loop.c ompi/tools/mpirun/loop.h \
	ompi/tools/mpirun/texts.c ompi/tools/mpirun/texts.h \
	ompi/tools/mpirun/main.c
bin_mpirun_SOURCES += ompi/dpm/soft.c
bin_mpirun_LDADD = $(LDADD) $(HWLOC_LIBS) $(LIBEVENT_LIBS)
# A debugger must find the MPIR symbols even if mpirun is stripped.
bin_mpirun_LDFLAGS = $(TOOL_LINK_FLAGS) -rdynamic
# It reads the layout of their table from the debug information.
ompi/tools/mpirun/job/debugger.$(OBJEXT): override CFLAGS += -g2

LINKS += bin/mpiexec=mpirun
