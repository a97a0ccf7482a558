/* Lists of hosts, as options, files and batch systems give them. A zeroed one is empty. */
#ifndef OMPI_TOOLS_MPIRUN_PLACEMENT_HOSTFILE_H
#define OMPI_TOOLS_MPIRUN_PLACEMENT_HOSTFILE_H

#include "opal/param/param.h"
#include "opal/util/map.h"

/* The name and the user hold nothing that a shell or an option parser would act on. */
typedef struct host_entry {
    char *name;     /* or +nN, +e or ^NAME, which refer to another list; see selection.c */
    char *user;     /* to log in as, or NULL */
    int port;       /* of its ssh server, or 0 */
    char *binding;  /* its own --bind-to, or NULL */
    int slots;      /* one for each mention that gives no number */
    int most;       /* max_slots, or 0 */
    bool has_slots; /* some mention gave a number */
    bool all_cores; /* it has a slot for each core, whatever `slots` says */
} host_entry;

typedef struct host_list {
    host_entry *items; /* in the order of their first mention */
    int count;
    int *mentions; /* an index into `items` for each */
    int mention_count;
    opal_map places; /* each index plus one, by a hash of the name */
} host_list;

/* Each adds to the list, or says what is wrong. */

/* [USER@]NAME[:SLOTS] with commas between, where a name may hold ranges, as in node[01-04,07]. */
opal_verdict hosts_read_text(host_list *list, const char *text);

/* A file in Open MPI's or MPICH's form, which must name a host; and one line, for lines_read(). */
opal_verdict hosts_read_file(host_list *list, const char *path);
opal_verdict hosts_read_line(void *list, char *line);

/* Sets the slots from a text such as "4(x2),1". */
opal_verdict hosts_read_slurm_counts(host_list *list, const char *text);

/* A hash of the start of a name, in any letter case. */
uint64_t hosts_key(const char *name, size_t length);

host_entry *hosts_find(const host_list *list, const char *name);
host_entry *hosts_enter(host_list *list, const char *name); /* with no slots, if it is new */
void hosts_free(host_list *list);

#endif
