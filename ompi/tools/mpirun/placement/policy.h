/* What --map-by, --rank-by, --bind-to and their kin ask for. A zeroed policy is the default. */
#ifndef OMPI_TOOLS_MPIRUN_PLACEMENT_POLICY_H
#define OMPI_TOOLS_MPIRUN_PLACEMENT_POLICY_H

#include "ompi/tools/mpirun/placement/hardware.h"
#include "opal/param/param.h"

/* How ranks go to hosts. */
typedef enum mapping_kind {
    MAP_BY_SLOT,    /* filling one after the other */
    MAP_BY_NODE,    /* in turn */
    MAP_SEQUENTIAL, /* one for each line of a host file */
    MAP_RANKFILE,
} mapping_kind;

/* How they are then numbered. */
typedef enum ranking_kind {
    RANK_AS_MAPPED,
    RANK_IN_TURN, /* host by host, going round its units */
    RANK_FILL,    /* unit by unit */
    RANK_SPAN,    /* going round the units of all hosts */
} ranking_kind;

typedef enum binding_kind {
    BIND_SHARE, /* to an even share of the slots */
    BIND_NONE,
    BIND_UNIT,
    BIND_LIST,    /* every rank to all processors of the job */
    BIND_ORDERED, /* each to the next of them */
    BIND_USER,    /* each to the next of `user_sets` */
} binding_kind;

enum { SLOT_FOR_EACH_CORE = -1 };

/* The texts are not owned, and outlive the policy. */
typedef struct placement_policy {
    const char *default_hostfile, *default_hosts; /* for want of other hosts */
    bool no_local;                                /* no rank runs on mpirun's host */
    bool oversubscribe, no_oversubscribe;         /* it was asked for; it is forbidden */
    bool overload;     /* ranks may share the processors that PE=N gives them */
    bool use_threads;  /* a slot is a hardware thread, not a core */
    int default_slots; /* of a host that is named once with no number, or 0 for one */
    int host_order;    /* by their slots: 1 ascending, -1 descending, 0 as named */
    int host_limit;    /* only so many are used, or 0 */

    mapping_kind mapping;
    hardware_level map_level; /* within a host, ranks go round these units */
    int map_width;            /* or round groups of so many, if not 0 */
    int ranks_per_unit, ranks_per_host, cpus_per_rank; /* or 0 */
    bool span;                                         /* they go round the units of all hosts */
    const char *file;                                  /* for MAP_SEQUENTIAL and MAP_RANKFILE */
    const char *sequence; /* hosts as for --host, in place of that file */
    bool physical;        /* the rank file has the kernel's numbers */

    ranking_kind ranking;
    hardware_level rank_level;
    bool ranks_by_map_level;

    binding_kind binding;
    hardware_level bind_level;
    int bind_width;        /* units for each rank, or 0 for one */
    const char *user_sets; /* such as "0+2,1+3" */

    bool show_allocation, show_topology, show_bindings, do_not_launch;

    /* The processors that the job may use, or NULL. */
    const char *cpu_list; /* by the kernel's numbers */
    const char *cpu_set;  /* by the logical numbers of slots */
} placement_policy;

/* Each reads an option's value. A reason continues a sentence that starts with the option. */
opal_verdict policy_read_map_by(placement_policy *policy, const char *text);
opal_verdict policy_read_rank_by(placement_policy *policy, const char *text);
opal_verdict policy_read_bind_to(placement_policy *policy, const char *text);

/* Whether the text is like "0-3,8", with any of the separators in place of the comma. */
bool policy_is_list(const char *text, const char *separators);

hardware_level policy_slot_level(const placement_policy *policy);

/* Whether it refers to packages, caches or logical numbers: see hardware_describe(). */
bool policy_needs_topology(const placement_policy *policy);

#endif
