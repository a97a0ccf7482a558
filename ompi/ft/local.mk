lib_libsonde_so_SOURCES += ompi/ft/ft.h ompi/ft/state.h ompi/ft/barrier.c ompi/ft/failure.c ompi/ft/revoke.c \
	ompi/ft/agreement.c ompi/ft/agreement.h ompi/ft/recovery.c
