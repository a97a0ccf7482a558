include mca/transport/local.mk
include mca/shmem/local.mk
include mca/smsc/local.mk
include mca/accelerator/local.mk
include mca/pm/local.mk
include mca/launch/local.mk
include mca/coll/local.mk
