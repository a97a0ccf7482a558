MPIRUN_CLI_SOURCES = \
	ompi/tools/mpirun/cli/environment_options.c \
	ompi/tools/mpirun/cli/files.c \
	ompi/tools/mpirun/cli/host_options.c \
	ompi/tools/mpirun/cli/intel_pinning.c \
	ompi/tools/mpirun/cli/job_options.c \
	ompi/tools/mpirun/cli/launch_options.c \
	ompi/tools/mpirun/cli/options.c ompi/tools/mpirun/cli/options.h \
	ompi/tools/mpirun/cli/placement_options.c \
	ompi/tools/mpirun/cli/program_options.c \
	ompi/tools/mpirun/cli/settings.c \
	ompi/tools/mpirun/cli/stream_options.c \
	ompi/tools/mpirun/cli/table.h
