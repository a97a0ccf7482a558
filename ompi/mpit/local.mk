lib_libsonde_so_SOURCES += \
	ompi/mpit/category.c \
	ompi/mpit/cvar.c \
	ompi/mpit/delivery.h \
	ompi/mpit/event.c \
	ompi/mpit/mpit.c ompi/mpit/mpit.h \
	ompi/mpit/pvar.c
