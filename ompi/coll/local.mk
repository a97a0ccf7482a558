lib_libsonde_so_SOURCES += ompi/coll/coll.h ompi/coll/algorithms.h ompi/coll/reduction.h \
	ompi/coll/data.c ompi/coll/data.h ompi/coll/schedule.c ompi/coll/schedule.h ompi/coll/run.c \
	ompi/coll/barrier.c ompi/coll/bcast.c ompi/coll/gather.c ompi/coll/allgather.c ompi/coll/alltoall.c \
	ompi/coll/reduce.c ompi/coll/reduce_scatter.c ompi/coll/scan.c ompi/coll/neighbor.c \
	ompi/coll/hierarchy.c ompi/coll/hierarchy.h ompi/coll/input.c ompi/coll/input.h \
	ompi/coll/synchronize.c \
	ompi/coll/segment.c ompi/coll/shm.c ompi/coll/shm.h ompi/coll/shm_algorithms.c
