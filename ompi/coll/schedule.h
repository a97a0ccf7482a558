/* Schedules. Private to ompi/coll.
 *
 * An algorithm writes down its steps, and the schedule then runs them in the blocking, nonblocking
 * or persistent form. Steps start in order. Sends and receives go on in the background until the
 * end of their round. A schedule keeps no pointer to an array of arguments. */
#ifndef OMPI_COLL_SCHEDULE_H
#define OMPI_COLL_SCHEDULE_H

#include "ompi/coll/data.h"
#include "opal/util/list.h"

/* The tags of the blocking collectives. With a tag for each kind, a call that only some ranks
 * reject for a bad argument leaves the other kinds working. Nonblocking and persistent collectives
 * can overlap, so their tags are sequence numbers instead. */
typedef enum coll_kind {
    COLL_BARRIER,
    COLL_BCAST,
    COLL_GATHER,
    COLL_SCATTER,
    COLL_ALLGATHER,
    COLL_ALLTOALL,
    COLL_REDUCE,
    COLL_ALLREDUCE,
    COLL_REDUCE_SCATTER,
    COLL_SCAN,
    COLL_NEIGHBOR,
} coll_kind;

typedef enum coll_action {
    COLL_SEND,
    COLL_RECV,
    COLL_COPY,
    COLL_COMBINE,
    COLL_HOLD, /* does nothing; the schedule frees the buffer at its end */
} coll_action;

/* Where messages go. */
typedef struct coll_route {
    ompi_comm *comm;
    int tag;
} coll_route;

typedef struct coll_step {
    coll_action action;
    bool ends_round;
    coll_data data; /* what is sent or written */
    union {
        struct {
            const coll_route *route;
            int peer;
            ompi_request *request;
        };
        coll_data source;
        struct {
            const void *left, *right;
        };
    };
} coll_step;

/* A subset of the group's ranks, which an algorithm then sees as the whole group. */
typedef struct coll_team {
    const int *ranks;          /* NULL: the whole group */
    int replaced, replacement; /* an index into `ranks`, or -1, and the rank to use there instead */
} coll_team;

typedef struct coll_schedule {
    /* For the algorithms. */
    int rank, size;    /* in our own group */
    coll_route within; /* to our own group */
    coll_route across; /* to the remote group, or the same as `within` if there is none */
    ompi_op *op;       /* or NULL */
    const struct coll_hosts *hosts; /* set if the hierarchical algorithms apply */
    coll_team team;

    /* The plan. */
    ompi_form form;
    coll_step *steps;
    int count, capacity;
    int essential; /* errors after this many steps are ignored */
    bool steps_allocated, out_of_memory;
    char *scratch; /* what is left of the memory that came with the schedule */
    size_t scratch_bytes;

    /* One run of it. */
    int started, settled, end; /* indices of steps */
    int error;
    ompi_request *request;
    opal_list link;
} coll_schedule;

/* Stack memory for a blocking call, enough for a small one on thousands of ranks. */
typedef struct coll_room {
    coll_schedule schedule;
    coll_step steps[72];
    _Alignas(OPAL_CACHE_LINE) char scratch[4 * OPAL_KIB];
} coll_room;

/* Starts a plan, once the arguments have been checked. coll_launch() must follow. */
coll_schedule *coll_begin(coll_room *room, ompi_comm *comm, coll_kind kind, ompi_op *op,
                          ompi_form form);

/* Runs the plan or makes its request, and takes the schedule over. */
int coll_launch(coll_schedule *schedule);

/* Launches a collective with no data, which waits for no rank, as in other MPIs. Programs that
 * leave such a call out on some ranks then work too. */
int coll_launch_empty(ompi_comm *comm, ompi_form form);

void coll_discard(coll_schedule *schedule);

/* Messages within our own group. */
void coll_send(coll_schedule *schedule, coll_data data, int rank);
void coll_recv(coll_schedule *schedule, coll_data data, int rank);

/* Messages to the ranks that the user would name: the remote group's if there is one. */
void coll_send_across(coll_schedule *schedule, coll_data data, int rank);
void coll_recv_across(coll_schedule *schedule, coll_data data, int rank);

/* Ends a round: later steps start once the messages so far are complete. */
void coll_wait(coll_schedule *schedule);

/* Bounds the fan-out of a loop over all ranks, by ending a round after every so many turns. */
void coll_pace(coll_schedule *schedule, int turn);

/* Does nothing if the two are the same memory. Like a message, it may be truncated. */
void coll_copy(coll_schedule *schedule, coll_data to, coll_data from);

/* out = left op right, all three of one count and type. `out` may be either of the others. */
void coll_combine(coll_schedule *schedule, coll_data out, coll_data left, coll_data right);

/* Host memory that lasts as long as the schedule. If allocation fails, the buffer is NULL and the
 * launch will fail, so only a caller that touches it while planning needs to check. */
coll_data coll_scratch(coll_schedule *schedule, int64_t count, ompi_datatype *type);

static inline coll_data coll_scratch_bytes(coll_schedule *schedule, int64_t bytes)
{
    return coll_scratch(schedule, bytes, ompi_type(MPI_BYTE));
}

static inline bool coll_is_inter(const coll_schedule *schedule)
{
    return schedule->across.comm->remote;
}

/* The rank `distance` places on round the group, for a distance of at most the size either way. */
static inline int coll_ahead(const coll_schedule *schedule, int distance)
{
    int rank = schedule->rank + distance;
    if (rank < 0)
        return rank + schedule->size;
    return rank < schedule->size ? rank : rank - schedule->size;
}

#endif
