lib_libsonde_so_SOURCES += ompi/rma/access.c ompi/rma/batch.c ompi/rma/create.c ompi/rma/epoch.c \
	ompi/rma/accumulate_lock.c ompi/rma/lock.c ompi/rma/origin.c ompi/rma/region.c ompi/rma/serve.c \
	ompi/rma/window.c \
	ompi/rma/batch.h ompi/rma/accumulate_lock.h ompi/rma/quick.h ompi/rma/window.h
