lib_libsonde_so_SOURCES += \
	ompi/ft/agreement.c ompi/ft/agreement.h \
	ompi/ft/barrier.c \
	ompi/ft/failure.c \
	ompi/ft/ft.h \
	ompi/ft/recovery.c \
	ompi/ft/revoke.c \
	ompi/ft/state.h
