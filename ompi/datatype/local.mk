lib_libsonde_so_SOURCES += ompi/datatype/array.c ompi/datatype/build.c ompi/datatype/create.c \
	ompi/datatype/datatype.h ompi/datatype/element.h ompi/datatype/engine.c \
	ompi/datatype/device.c ompi/datatype/device.h \
	ompi/datatype/external.c ompi/datatype/pack.c ompi/datatype/predefined.c \
	ompi/datatype/program.c ompi/datatype/program.h ompi/datatype/query.c \
	ompi/datatype/rescale.c ompi/datatype/contents.c ompi/datatype/contents.h ompi/datatype/shape.c \
	ompi/datatype/shape.h ompi/datatype/status.c ompi/datatype/strided.c ompi/datatype/strided.h \
	ompi/datatype/indexed.c ompi/datatype/unnamed.c
