/* Starts no daemon. mpirun serves its own host by itself, so choosing this keeps a job there. */
#include "opal/framework/launch.h"

OPAL_COMPONENT(launch, local, .help = "Runs ranks on mpirun's own host", .priority = 100);
