lib_libsonde_so_SOURCES += \
	ompi/comm/create.c \
	ompi/comm/enqueue.c ompi/comm/stream.c ompi/comm/stream.h \
	ompi/comm/from_group.c \
	ompi/comm/hardware.c \
	ompi/comm/intercomm.c \
	ompi/comm/life.c ompi/comm/life.h \
	ompi/comm/introduce.c ompi/comm/introduce.h \
	ompi/comm/leader_exchange.c ompi/comm/leader_exchange.h \
	ompi/comm/query.c \
	ompi/comm/packed_group.c ompi/comm/packed_group.h \
	ompi/comm/packed_group_check.c \
	ompi/comm/split.c ompi/comm/split.h \
	ompi/comm/split_routed.c
