lib_libsonde_so_SOURCES += \
	ompi/comm/create.c \
	ompi/comm/from_group.c \
	ompi/comm/hardware.c \
	ompi/comm/intercomm.c \
	ompi/comm/life.c ompi/comm/life.h \
	ompi/comm/meeting.c ompi/comm/meeting.h \
	ompi/comm/query.c \
	ompi/comm/roster.c ompi/comm/roster.h \
	ompi/comm/roster_check.c \
	ompi/comm/split.c ompi/comm/split.h
