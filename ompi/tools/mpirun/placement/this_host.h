/* The names of the host that we run on. */
#ifndef OMPI_TOOLS_MPIRUN_PLACEMENT_THIS_HOST_H
#define OMPI_TOOLS_MPIRUN_PLACEMENT_THIS_HOST_H

#include <stdbool.h>

const char *this_host(void);

/* Whether a name or an address means this host, as far as can be told with no look-up. */
bool is_this_host(const char *name);
bool is_loopback(const char *name); /* and means another on every host */

/* Adds the name by which a batch system or the user knows this host. */
void this_host_add_name(const char *name);

#endif
