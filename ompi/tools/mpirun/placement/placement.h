/* How many ranks there are, and which processors each gets. */
#ifndef OMPI_TOOLS_MPIRUN_PLACEMENT_PLACEMENT_H
#define OMPI_TOOLS_MPIRUN_PLACEMENT_PLACEMENT_H

#include <hwloc.h>
#include <stdbool.h>

/* Reads the options, and looks at this host. Comes before the rest. */
void placement_read(void);

/* What the options say about hosts: how many ranks each gets, taking all to be like this one, or 0;
 * and whether ranks go to them in turn. */
int placement_ranks_per_host(void);
bool placement_deals_by_host(void);

/* Fills in the counts and the universe size that the options left open, or exits with one line. */
void placement_count(void);

/* Returns a set or NULL for each rank, valid until exit, and prints what the options ask for. */
hwloc_bitmap_t *placement_bind(int size);

/* The same for one rank of a job on several hosts, given its place among those on this one. */
hwloc_bitmap_t placement_bind_one(int rank, int local_rank, int local_size);

#endif
