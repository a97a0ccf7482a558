lib_libsonde_so_SOURCES += ompi/op/device.c ompi/op/device.h ompi/op/kernel.c \
	ompi/op/kernel.h ompi/op/op.c ompi/op/op.h
