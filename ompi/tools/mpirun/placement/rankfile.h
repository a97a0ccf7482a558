/* Rank files, which give each rank its host and its processors: "rank 0=node1 slot=0:0-3". */
#ifndef OMPI_TOOLS_MPIRUN_PLACEMENT_RANKFILE_H
#define OMPI_TOOLS_MPIRUN_PLACEMENT_RANKFILE_H

#include "ompi/tools/mpirun/placement/binding.h"
#include "ompi/tools/mpirun/placement/hostfile.h"

typedef struct rankfile {
    host_list hosts;
    struct rankfile_line {
        int host;    /* an index into `hosts` */
        char *slots; /* NULL if the rank has no line */
    } * ranks;
    int count, room; /* the highest rank plus one, and what `ranks` can hold */
} rankfile;

/* Fills a zeroed one, in which every rank then has a line. Free it also after a failure. */
opal_verdict rankfile_read(rankfile *file, const char *path);
void rankfile_free(rankfile *file);

/* Finds the processors that a line's `slots` mean on a host. */
opal_verdict rankfile_bind(const placement_policy *policy, const host_hardware *hardware,
                           const char *slots, rank_binding *binding);

#endif
