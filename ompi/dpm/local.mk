lib_libsonde_so_SOURCES += ompi/dpm/dpm.h ompi/dpm/connect.c \
	ompi/dpm/handshake.h ompi/dpm/handshake.c ompi/dpm/join.c ompi/dpm/names.c ompi/dpm/names.h ompi/dpm/port.h \
	ompi/dpm/port.c ompi/dpm/port_name.c ompi/dpm/soft.h ompi/dpm/soft.c ompi/dpm/spawn.c \
	ompi/dpm/support.h ompi/dpm/support.c
