lib_libsonde_so_SOURCES += \
	ompi/runtime/abi.c \
	ompi/runtime/hooks.c \
	ompi/runtime/inquiry.c \
	ompi/runtime/memory.c \
	ompi/runtime/runtime.c ompi/runtime/runtime.h \
	ompi/runtime/session.c \
	ompi/runtime/world.c
