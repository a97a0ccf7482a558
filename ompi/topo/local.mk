lib_libsonde_so_SOURCES += \
	ompi/topo/cart.c \
	ompi/topo/dims.c \
	ompi/topo/dist_graph.c \
	ompi/topo/graph.c \
	ompi/topo/shape.h \
	ompi/topo/topo.c
