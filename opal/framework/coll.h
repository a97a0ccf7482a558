/* The coll framework: collectives that a library or a device runs in place of the core.
 *
 * A component is offered the blocking calls of an intracommunicator, on contiguous host memory and
 * with predefined operators, and the core runs whatever it declines. Unless the user names it, it
 * opens only in a job on several hosts. Every operation runs under the lock. */
#ifndef OPAL_FRAMEWORK_COLL_H
#define OPAL_FRAMEWORK_COLL_H

#include "opal/registry/registry.h"

/* The members of a communicator, who are all of this job. It lasts as long as the team. */
typedef struct opal_coll_group {
    int rank, size;
    int (*job_rank)(const struct opal_coll_group *group, int rank);

    /* Only during create(). It runs progress until it is complete, and returns false on failure. */
    bool (*allgather)(const struct opal_coll_group *group, const void *ours, void *all,
                      size_t bytes);

    /* For a component for devices, in place of job_rank(): an opal_gpu_vendor, and its stream. */
    int gpu_vendor;
    void *gpu_queue;
} opal_coll_group;

typedef enum opal_coll_kind {
    OPAL_COLL_BARRIER,
    OPAL_COLL_BCAST,
    OPAL_COLL_REDUCE,
    OPAL_COLL_ALLREDUCE,
    OPAL_COLL_ALLGATHER,
    OPAL_COLL_ALLTOALL,
} opal_coll_kind;

typedef enum opal_coll_type {
    OPAL_COLL_INT8,
    OPAL_COLL_INT16,
    OPAL_COLL_INT32,
    OPAL_COLL_INT64,
    OPAL_COLL_UINT8, /* also that of calls with no operator */
    OPAL_COLL_UINT16,
    OPAL_COLL_UINT32,
    OPAL_COLL_UINT64,
    OPAL_COLL_FLOAT,
    OPAL_COLL_DOUBLE,
} opal_coll_type;

typedef enum opal_coll_op {
    OPAL_COLL_SUM,
    OPAL_COLL_PROD,
    OPAL_COLL_MIN,
    OPAL_COLL_MAX,
    OPAL_COLL_BAND,
    OPAL_COLL_BOR,
    OPAL_COLL_BXOR,
    OPAL_COLL_LAND,
    OPAL_COLL_LOR,
    OPAL_COLL_LXOR,
} opal_coll_op;

/* All but the buffers are the same in every member. A broadcast has only `recv`, and a reduce has
 * it only at the root. Otherwise the two never overlap. */
typedef struct opal_coll_call {
    opal_coll_kind kind;
    const void *send;
    void *recv;
    int64_t count; /* of the vector, or of one rank's block; more than 0 except in a barrier */
    opal_coll_type type;
    opal_coll_op op;
    int root;
} opal_coll_call;

typedef enum opal_coll_status {
    OPAL_COLL_DONE,
    OPAL_COLL_PENDING,
    OPAL_COLL_DECLINED,
    OPAL_COLL_FAILED,
} opal_coll_status;

typedef struct opal_coll_ops {
    /* Whether this process could make a team for the group. It waits for nobody. */
    bool (*accepts)(const opal_coll_group *group);

    /* Called in all members if all accept, for one group at a time. It may wait, in opal_wait().
     * If it returns NULL in any member, the others destroy their teams. */
    void *(*create)(const opal_coll_group *group);

    /* Waits for nobody. A call that was pending when the communicator was revoked still is. */
    void (*destroy)(void *team);

    /* Starts a call, unless it declines, which it must then do in all members. A team has one call
     * at a time, which is tested for as long as it is pending. Neither waits. */
    opal_coll_status (*start)(void *team, const opal_coll_call *call);
    opal_coll_status (*test)(void *team);

    /* It is offered long calls on device memory instead, if each member has a GPU of its own. That
     * is current during create() and start(), which may give up the lock and wait for members. A
     * call may be in place, and is pending until the group's stream has passed it. */
    bool is_for_devices;
} opal_coll_ops;

#endif
