/* Every host that mpirun knows, with the slots that its jobs use there. Hosts are only ever added,
 * so an index names one for good, and a pointer stays valid. */
#ifndef OMPI_TOOLS_MPIRUN_PLACEMENT_POOL_H
#define OMPI_TOOLS_MPIRUN_PLACEMENT_POOL_H

#include "ompi/tools/mpirun/placement/hardware.h"
#include "ompi/tools/mpirun/placement/hostfile.h"

enum { POOL_THIS_HOST = 0 }; /* mpirun's own, which is there even if it has no slots */

typedef struct pool_host {
    char *name;
    char *user; /* to log in as, or NULL */
    int port;   /* of its ssh server, or 0 */
    int slots;  /* that the first job was given */
    int most;   /* max_slots, or 0 */
    int in_use; /* ranks that have been mapped here and have not ended */

    /* The code that runs the daemons sets these two. */
    const host_hardware *hardware; /* from hardware_from(), once the host's daemon has reported */
    bool lost;                     /* no further rank is mapped here */
} pool_host;

int pool_count(void);
pool_host *pool_at(int index);

/* The index of the host, which is added if it is new. */
int pool_enter(const host_entry *entry);

#endif
