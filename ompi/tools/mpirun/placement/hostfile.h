/* Lists of hosts, as options, files and Slurm give them. A zeroed one is empty. */
#ifndef OMPI_TOOLS_MPIRUN_PLACEMENT_PLACEMENT_HOSTFILE_H
#define OMPI_TOOLS_MPIRUN_PLACEMENT_PLACEMENT_HOSTFILE_H

#include "opal/param/param.h"
#include "opal/util/map.h"
#include "opal/util/text_file.h"

typedef struct host_entry {
    char *name;
    int slots;      /* one for each mention that gives no number */
    int most;       /* max_slots, or 0 */
    bool has_slots; /* some mention gave a number */
} host_entry;

typedef struct host_list {
    host_entry *items; /* in the order of their first mention */
    int count;
    opal_map places; /* each index plus one, by a hash of the name */
} host_list;

/* Each adds to the list, or says what is wrong. */

/* NAME[:SLOTS] with commas between them, where a name may hold ranges, as in node[01-04,07]. */
opal_verdict hosts_read_text(host_list *list, const char *text);

/* A file in Open MPI's or MPICH's form. The reason starts with the line. */
opal_verdict hosts_read_file(host_list *list, opal_text_file *file);

/* Sets the slots from a text such as "4(x2),1". */
opal_verdict hosts_read_slurm_counts(host_list *list, const char *text);

host_entry *hosts_find(const host_list *list, const char *name);
host_entry *hosts_enter(host_list *list, const char *name); /* with no slots, if it is new */
bool hosts_all_here(const host_list *list);
void hosts_free(host_list *list);

#endif
