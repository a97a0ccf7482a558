include ompi/tools/mpirun/local.mk
include ompi/tools/mpicc/local.mk
include ompi/tools/ompi_info/local.mk
include ompi/tools/sonde-exec/local.mk
include ompi/tools/sonde-check/local.mk
