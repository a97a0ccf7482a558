include mca/transport/shm/local.mk
include mca/transport/tcp/local.mk
include mca/common/fabric/local.mk
include mca/transport/ofi/local.mk
include mca/transport/ucx/local.mk
include mca/transport/verbs/local.mk
