lib_libsonde_so_SOURCES += \
	ompi/core/attr.c ompi/core/attr.h \
	ompi/core/call.c ompi/core/call.h \
	ompi/core/cell.c ompi/core/cell.h \
	ompi/core/comm.c ompi/core/comm.h ompi/core/comm_count.h \
	ompi/core/completion.c ompi/core/completion.h \
	ompi/core/errhandler.c \
	ompi/core/error.h \
	ompi/core/error_code.c ompi/core/error_code.h \
	ompi/core/error_reason.c \
	ompi/core/event.h \
	ompi/core/failure.c ompi/core/failure.h \
	ompi/core/front.c ompi/core/front.h \
	ompi/core/grequest.c \
	ompi/core/group.c ompi/core/group.h \
	ompi/core/group_calls.c \
	ompi/core/hooks.h \
	ompi/core/info.c ompi/core/info.h \
	ompi/core/info_env.c \
	ompi/core/key.c ompi/core/key.h \
	ompi/core/memory_kinds.c \
	ompi/core/notifier.c ompi/core/notifier.h \
	ompi/core/object.c ompi/core/object.h \
	ompi/core/pset.c \
	ompi/core/request.c ompi/core/request.h \
	ompi/core/session.c ompi/core/session.h \
	ompi/core/topology.h \
	ompi/core/transfer.h
