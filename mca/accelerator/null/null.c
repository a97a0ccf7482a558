/* The accelerator of a process that has none: all memory is the host's. */
#include "opal/registry/registry.h"

OPAL_COMPONENT(accelerator, null, .help = "Host memory only", .priority = 0,
               .probe = opal_available);
