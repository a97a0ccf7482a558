/* Which host each rank runs on. */
#ifndef OMPI_TOOLS_MPIRUN_PLACEMENT_LAYOUT_H
#define OMPI_TOOLS_MPIRUN_PLACEMENT_LAYOUT_H

#include "ompi/tools/mpirun/placement/hostfile.h"

typedef struct job_layout {
    host_list hosts; /* all that were named, or that Slurm has allocated */
    int *host_of;    /* an index for each rank, or NULL if the options leave all to this host */
    bool oversubscribed;
} job_layout;

/* For the options: hosts of the program with this index, and of later ones that name none. */
void layout_add_hosts(int app, const char *text);
void layout_add_file(int app, const char *path);

/* Call once. Fills in the counts, the slots and the universe size that the hosts decide, or exits
 * with one line. `always` asks for `host_of` even if no host is named. */
const job_layout *layout_decide(bool always);

/* Whether some rank is on another host. */
bool layout_leaves_host(const job_layout *layout);

/* The slots that no rank takes, in the form of --host, to free(). Needs `host_of`. */
char *layout_free_slots(const job_layout *layout);

#endif
