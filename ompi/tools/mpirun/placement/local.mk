MPIRUN_PLACEMENT_SOURCES = \
	ompi/tools/mpirun/placement/allocation.c ompi/tools/mpirun/placement/allocation.h \
	ompi/tools/mpirun/placement/binding.c ompi/tools/mpirun/placement/binding.h \
	ompi/tools/mpirun/placement/deal.c ompi/tools/mpirun/placement/deal.h \
	ompi/tools/mpirun/placement/environment.c ompi/tools/mpirun/placement/environment.h \
	ompi/tools/mpirun/placement/hardware.c ompi/tools/mpirun/placement/hardware.h \
	ompi/tools/mpirun/placement/hostfile.c ompi/tools/mpirun/placement/hostfile.h \
	ompi/tools/mpirun/placement/lines.c ompi/tools/mpirun/placement/lines.h \
	ompi/tools/mpirun/placement/map.c ompi/tools/mpirun/placement/map.h \
	ompi/tools/mpirun/placement/placement.c ompi/tools/mpirun/placement/placement.h \
	ompi/tools/mpirun/placement/plan.c ompi/tools/mpirun/placement/plan.h \
	ompi/tools/mpirun/placement/policy.c ompi/tools/mpirun/placement/policy.h \
	ompi/tools/mpirun/placement/pool.c ompi/tools/mpirun/placement/pool.h \
	ompi/tools/mpirun/placement/rankfile.c ompi/tools/mpirun/placement/rankfile.h \
	ompi/tools/mpirun/placement/ranking.c ompi/tools/mpirun/placement/ranking.h \
	ompi/tools/mpirun/placement/selection.c ompi/tools/mpirun/placement/selection.h \
	ompi/tools/mpirun/placement/this_host.c ompi/tools/mpirun/placement/this_host.h
