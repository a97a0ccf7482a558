/* Schedules. Private to ompi/coll.
 *
 * An algorithm writes down its steps, and the schedule then runs them in the blocking, nonblocking
 * or persistent form. Steps start in order, and each names the steps that must be complete first.
 * Sends and receives go on in the background.
 *
 * A long collective is a pipeline of segments. Each segment is a schedule of its own, which depends
 * only on the one whose place in the window it takes. So one segment crosses the network while
 * another is reduced within the host. Segments are planned as they start, and memory does not grow
 * with their number. A schedule keeps no pointer to an array of arguments. */
#ifndef OMPI_COLL_SCHEDULE_H
#define OMPI_COLL_SCHEDULE_H

#include "ompi/coll/hierarchy.h"
#include "ompi/coll/message.h"

/* Blocking collectives have tags for each kind, so that a call that only some ranks reject for a
 * bad argument leaves the other kinds working. Nonblocking and persistent collectives can overlap,
 * so their tags come from sequence numbers instead. */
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
    COLL_PACK,
    COLL_UNPACK,
    COLL_COMBINE,
    COLL_CALL,
    COLL_PIPELINE,
} coll_action;

typedef struct coll_schedule coll_schedule;

/* Runs as a step, and returns an error class. */
typedef int coll_function(coll_schedule *schedule, void *state);

/* Adds the steps of a segment, or returns false if there is no such one. It is called while the
 * collective runs, for each index in turn, and from 0 again if a persistent request restarts. */
typedef bool coll_planner(coll_schedule *segment, void *state, int64_t index);

enum { COLL_MOST_WINDOW = 64 };

typedef struct coll_pipeline {
    coll_planner *plan;
    void *state;
    int window;
    bool keeps_scratch; /* see coll_stages() */

    /* One run of it. Segment i is at i % window, from `oldest` up to `next`. */
    int64_t oldest, next;
    bool exhausted;
    coll_schedule *segments[];
} coll_pipeline;

enum { COLL_NO_STEP = -1 };

typedef struct coll_step {
    uint8_t action;  /* a coll_action */
    bool shared;     /* a message that goes through the mailbox, if its ranks have one */
    bool is_operand; /* a receive whose data a combine reads, wherever they are */
    bool is_list;    /* of partial results, in a send or a combine; see partials.h */
    int after;       /* how many steps must be complete before it starts */
    union {
        coll_message message;
        struct {
            coll_data to, from;
            int64_t offset; /* in the typed side of a pack or an unpack */
        } copy;
        struct {
            coll_data out;
            const void *operands[2];
            int receives[2]; /* the steps that bring them, or COLL_NO_STEP */
            struct coll_partials *partials;
        } combine;
        struct {
            coll_function *function;
            void *state;
        } call;
        coll_pipeline *pipeline;
    };
} coll_step;

/* Whether a collective stays on the device; see device.h. */
typedef struct coll_residence {
    bool is_agreed; /* all ranks cut it so */
    void *context;  /* of our scratch memory and our combines, or NULL for the host */
} coll_residence;

struct coll_schedule {
    /* For the algorithms. */
    int rank, size; /* in our own group */
    coll_hierarchy *hierarchy;
    coll_route within; /* to our own group */
    coll_route across; /* to the remote group, or the same as `within` if there is none */
    ompi_op *op;       /* or NULL */
    bool shared;       /* the messages that are added now may use mailboxes */
    coll_residence residence;
    struct coll_partials *partials; /* while set, they and the combines work on its lists */

    /* The plan. */
    ompi_form form;
    coll_step *steps;
    int count, capacity;
    int after;     /* for the next step */
    int essential; /* errors after this many steps are ignored */
    bool out_of_memory;
    bool is_on_stack;
    struct coll_kept *kept; /* see reuse.h */
    char *scratch;          /* what is left of the memory that came with the schedule */
    size_t scratch_bytes;
    struct coll_hold *holds;

    /* One run of it. */
    int started, settled, end; /* indices of steps */
    coll_schedule *whole;      /* itself, or the schedule of which it is a segment */

    /* One run of a whole schedule. */
    int error;
    bool running;       /* a thread is advancing it */
    bool woken;         /* and must look again */
    bool needs_program; /* its next step calls the user's operator */
    ompi_request *request;
    opal_list link;
};

/* Stack memory for a blocking call, enough for a short one on thousands of hosts. */
typedef struct coll_room {
    coll_schedule schedule;
    coll_step steps[72];
    _Alignas(OPAL_CACHE_LINE) char scratch[4 * OPAL_KIB];
} coll_room;

/* Starts a plan, once the arguments have been checked. coll_launch() must follow. With no
 * room, a blocking call's schedule can outlast it. */
coll_schedule *coll_begin(coll_room *room, ompi_comm *comm, coll_kind kind, ompi_op *op,
                          ompi_form form);

/* Runs the plan or makes its request, and takes the schedule over. */
int coll_launch(coll_schedule *schedule);

/* Launches a collective with no data, which waits for no rank, as in other MPIs. Programs that
 * leave such a call out on some ranks then work too. */
int coll_launch_empty(ompi_comm *comm, ompi_form form);

/* Messages within our own group. */
void coll_send(coll_schedule *schedule, coll_data data, int rank);
void coll_recv(coll_schedule *schedule, coll_data data, int rank);

/* A receive into host memory that only one combine reads. The data may never reach that memory. */
void coll_recv_operand(coll_schedule *schedule, coll_data data, int rank);

/* Messages to the ranks that the user would name: the remote group's if there is one. */
void coll_send_across(coll_schedule *schedule, coll_data data, int rank);
void coll_recv_across(coll_schedule *schedule, coll_data data, int rank);

/* Later steps start once all the steps so far are complete. */
static inline void coll_wait(coll_schedule *schedule)
{
    schedule->after = schedule->count;
}

/* Bounds the fan-out of a loop over all ranks: later steps wait for all but the latest so far. */
static inline void coll_pace(coll_schedule *schedule)
{
    enum { MOST_IN_FLIGHT = 128 };
    schedule->after = OPAL_MAX(schedule->after, schedule->count - MOST_IN_FLIGHT);
}

/* Does nothing if the two are the same memory. Like a message, it may be truncated. */
void coll_copy(coll_schedule *schedule, coll_data to, coll_data from);

/* A range of a buffer's packed bytes, as something to send or to receive into: its own memory if
 * that is contiguous, and otherwise scratch memory. What is received there must then be stored. */
coll_data coll_piece_to_send(coll_schedule *schedule, coll_data data, int64_t offset,
                             int64_t bytes);
coll_data coll_piece_to_recv(coll_schedule *schedule, coll_data data, int64_t offset,
                             int64_t bytes);
void coll_store_piece(coll_schedule *schedule, coll_data data, int64_t offset, coll_data piece);

/* out = left op right, all three of one count and type. `out` may be either of the others. */
void coll_combine(coll_schedule *schedule, coll_data out, coll_data left, coll_data right);

/* The state of these three is copied. The types that it refers to must be held. */
void coll_call(coll_schedule *schedule, coll_function *function, const void *state, size_t bytes);

/* Runs segments, up to `window` at once. A segment has no pipeline of its own. */
void coll_segments(coll_schedule *schedule, coll_planner *plan, int window, const void *state,
                   size_t bytes);

/* The same one after another, for stages whose steps depend on the data. Scratch memory lasts from
 * one stage to the next. */
void coll_stages(coll_schedule *schedule, coll_planner *plan, const void *state, size_t bytes);

/* Host memory that lasts as long as the schedule. If allocation fails, the buffer is NULL and the
 * schedule will fail, so only a caller that touches it while planning needs to check. In a schedule
 * that resides on a device, the first gives memory there if it can. */
coll_data coll_scratch(coll_schedule *schedule, int64_t count, ompi_datatype *type);
void *coll_allocate(coll_schedule *schedule, size_t bytes);

static inline coll_data coll_scratch_bytes(coll_schedule *schedule, int64_t bytes)
{
    return coll_raw(coll_allocate(schedule, bytes), bytes);
}

void coll_hold_derived(coll_schedule *schedule, ompi_datatype *type);

/* Keeps a type for as long as the schedule. The steps do so for their own. */
static inline void coll_hold(coll_schedule *schedule, ompi_datatype *type)
{
    /* NOLINTNEXTLINE(*.NullDereference): looking up a predefined type cannot fail */
    if (OPAL_UNLIKELY(!type->permanent))
        coll_hold_derived(schedule, type);
}

static inline bool coll_is_inter(const coll_schedule *schedule)
{
    return schedule->across.comm->remote;
}

/* For run.c. An empty schedule for a place in a pipeline's window, and how to empty it again. */
coll_schedule *coll_segment_new(coll_schedule *whole, const coll_step *step, int place);
void coll_segment_clear(coll_schedule *segment, bool keeps_scratch);
void coll_discard(coll_schedule *schedule);

#endif
