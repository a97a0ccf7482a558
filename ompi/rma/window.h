/* Windows, and what the files of ompi/rma share. Callers hold the lock.
 *
 * An origin reaches each target by one of three routes: loads and stores, single copies (smsc), or
 * packets that the target serves. The first two finish within the call, and a route changes only
 * from single copies to packets, so operations take effect in the order of their calls. */
#ifndef OMPI_RMA_WINDOW_H
#define OMPI_RMA_WINDOW_H

#include "generated/rma.h"
#include "ompi/core/error.h"
#include "ompi/datatype/datatype.h"
#include "ompi/datatype/device.h"
#include "ompi/p2p/p2p.h"
#include "ompi/p2p/packet.h"
#include "opal/framework/shmem.h"
#include "opal/util/map.h"

/* An entry in a rank's log of attaches and detaches, from which origins update their copies. */
typedef struct ompi_rma_change {
    uint64_t start, bytes; /* no bytes: the region that starts there is detached */
} ompi_rma_change;

/* Where a log lies in its rank's memory. */
typedef struct ompi_rma_log {
    ompi_rma_change *changes;
    size_t length;
    uint64_t generation; /* grows when the log is rewritten, and must be read from the start */
} ompi_rma_log;

/* The memory that a window exposes. A zeroed one is empty. */
typedef struct ompi_rma_regions {
    void *tree; /* for tsearch(); the regions in it are not empty, and do not overlap */
    size_t count;
    ompi_rma_log log; /* of another rank, as far as we have read it */
    size_t capacity;  /* of our own log */
    uint64_t version; /* changes with each attach and detach */
} ompi_rma_regions;

/* One rank's control words. They are in shared memory if win->controls is set; otherwise only their
 * rank touches them, on behalf of the others. A word that names a rank holds the rank plus one, and
 * 0 for none. */
typedef struct ompi_rma_control {
    /* The passive-target lock; see lock.c. */
    _Alignas(OPAL_CACHE_LINE) atomic_int holders; /* how many share it, or -1 if it is exclusive */
    atomic_int claimant;                          /* the waiter whose turn is next */
    atomic_int waiters;
    opal_sleep_flag sleeping; /* set while this rank sleeps for any rank's lock */

    /* The accumulate lock; see accumulate_lock.h. */
    _Alignas(OPAL_CACHE_LINE) atomic_int accumulate_lock; /* its holder */
    /* A dynamic window's regions. The accumulate lock protects the log. */
    ompi_rma_log region_log;
    _Atomic uint64_t region_version;

    _Alignas(OPAL_CACHE_LINE)
        atomic_int atomic_target; /* the target of this rank's atomic section */
} ompi_rma_control;

typedef enum ompi_rma_route {
    OMPI_RMA_MAPPED,   /* its memory is in our address space */
    OMPI_RMA_UNPROVEN, /* single copies, if reading its cookie proves the pid right */
    OMPI_RMA_SINGLE_COPY,
    OMPI_RMA_PACKETS,
} ompi_rma_route;

/* Our access epoch towards one target. A fence epoch is kept in win->fence instead. */
typedef enum ompi_rma_epoch {
    OMPI_RMA_CLOSED,
    OMPI_RMA_DEFERRED,  /* under MPI_Win_lock_all; the first operation asks for the lock */
    OMPI_RMA_ACQUIRING, /* a thread is waiting for the lock */
    OMPI_RMA_LOCKED,    /* from here on, operations may start */
    OMPI_RMA_UNCHECKED, /* locked with MPI_MODE_NOCHECK */
    OMPI_RMA_STARTED,
} ompi_rma_epoch;

/* What we know of one member of the window. */
typedef struct ompi_rma_member {
    /* As our target. */
    uint64_t base; /* in our address space if it is mapped, otherwise in its own */
    int64_t size, unit;
    ompi_rma_route route;
    ompi_rma_epoch epoch;
    ompi_rma_control *control; /* NULL if out of reach */
    int rank;
    pid_t pid;
    uint64_t cookie, cookie_address;
    ompi_rma_regions regions; /* our own; for others, a dynamic window's last known */
    opal_list replies;        /* that it owes us, oldest first */
    int reply_count;
    bool unconfirmed; /* packets that change its memory have left since the last flush */
    int error;        /* for the next call that completes operations */

    /* As an origin whose packets we serve. */
    opal_list waiting; /* in win->lock_queue */
    int lock_type, grant_tag;
    bool holds_lock, bypasses;
    bool refused; /* one of its operations since its last flush was out of range */
    bool spoiled; /* or failed in a copy to or from device memory */
} ompi_rma_member;

typedef enum ompi_rma_fence {
    OMPI_RMA_NO_FENCE,
    OMPI_RMA_FENCE_IDLE, /* an epoch only if an operation follows */
    OMPI_RMA_FENCE_USED,
} ompi_rma_fence;

struct ompi_win {
    ompi_object object;
    int size;
    ompi_rma_member *members, *self;
    bool mapped; /* every member maps every other's memory, so there are no packets */
    bool quick;  /* it is mapped and still usable (see ompi_ft_bind()), so quick.h applies */

    ompi_rma_fence fence;
    int locks; /* targets of MPI_Win_lock */
    bool locked_all, started, posted;
    ompi_request **completions; /* one for each origin of the exposure epoch */
    int completion_count;
    int effort; /* see ompi_rma_tick() */

    ompi_comm *comm;            /* private */
    ompi_rma_control *controls; /* everyone's, or NULL if they are not shared */
    opal_segment segment;
    void *private_memory, *private_control;
    opal_list lock_queue; /* origins that have asked for our lock in a packet */
    uint64_t serial;      /* of our latest request for a reply */
    bool holds_thread;
    opal_map empty_regions; /* how many are attached at each base; no origin needs to know */

    int flavour, narrow_unit; /* attributes point to these */
    ompi_info *hints;
    char name[MPI_MAX_OBJECT_NAME];
};

enum { OMPI_RMA_EFFORT_PER_POLL = 1024 };

/* Tags on win->comm. */
enum { OMPI_RMA_TAG_POST, OMPI_RMA_TAG_COMPLETE, OMPI_RMA_TAG_REPLIES };

typedef struct ompi_rma_buffer {
    void *address;
    int64_t count;
    ompi_datatype *type; /* NULL: the operation has no such buffer */
} ompi_rma_buffer;

/* One checked operation: it fetches into `result` and then changes the target by `origin`. */
typedef struct ompi_rma_access {
    ompi_rma_buffer origin, result, target; /* target.address is based on member->base */
    const void *compare;                    /* in a compare-and-swap */
    ompi_op *op;                            /* NULL unless it is atomic */
    ompi_datatype *element;                 /* the unit of atomicity, or MPI_BYTE */
    int64_t bytes;                          /* of the target that it touches */
    ompi_request *request;                  /* in a request-based call that waits for replies */
    bool wants_request;
} ompi_rma_access;

static inline opal_peer *ompi_rma_peer(const ompi_win *win, const ompi_rma_member *member)
{
    return ompi_comm_peer(win->comm, member->rank);
}

/* A program may poll with calls that need no progress. This runs progress every so many calls,
 * which also lets other threads and ranks run. It does so more often if the call is likely to be
 * such a poll, or the window is not mapped. */
static inline void ompi_rma_tick(ompi_win *win, bool likely_waiting)
{
    enum { WAITING_EFFORT = 64 };
    win->effort += likely_waiting || !win->mapped ? WAITING_EFFORT : 1;
    if (OPAL_UNLIKELY(win->effort >= OMPI_RMA_EFFORT_PER_POLL)) {
        win->effort = 0;
        opal_poll();
    }
}

/* window.c. A new window has members, but no memory or routes yet. */
ompi_win *ompi_rma_new(ompi_comm *comm, int flavour, const ompi_info *info);
void ompi_rma_define_attributes(ompi_win *win);
void ompi_rma_discard(ompi_win *win);
ompi_win *ompi_rma_find(uint64_t context);
OPAL_COLD int ompi_rma_bad_rank(const ompi_win *win, const char *name, int rank);
OPAL_COLD int ompi_rma_failed(int rank);

/* create.c. If the flavour allocates the memory, `base` is where its address goes. */
int ompi_rma_create(int flavour, void *base, int64_t size, int64_t unit, ompi_info *info,
                    ompi_comm *comm, ompi_win **result);
int ompi_rma_check_memory(const void *base, int64_t size);

/* access.c. Checks that an accumulate may apply the operator. */
int ompi_rma_check_op(const ompi_op *op, const ompi_datatype *element);

/* epoch.c. Checks that an operation may start, and may wait for a deferred lock. */
int ompi_rma_enter(ompi_win *win, ompi_rma_member *target);
int ompi_win_flush(int rank, ompi_win *win, bool at_target);
int ompi_rma_flush_all(ompi_win *win, bool at_target);
int ompi_rma_check_closed(const ompi_win *win);
/* Completes our operations and ends our access epochs, whatever fails. */
void ompi_rma_close_epochs(ompi_win *win);

/* lock.c. The origin's side, and then the target's for origins that ask in packets. */
int ompi_rma_acquire(ompi_win *win, ompi_rma_member *target, int lock_type);
void ompi_rma_release(ompi_win *win, ompi_rma_member *target);
bool ompi_rma_serve_lock(ompi_win *win, ompi_rma_member *origin, int lock_type, int tag);
void ompi_rma_serve_bypass(ompi_win *win, ompi_rma_member *origin);
void ompi_rma_serve_unlock(ompi_win *win, ompi_rma_member *origin);

/* region.c */
void ompi_rma_register(ompi_win *win, const void *start, int64_t bytes);
void ompi_rma_free_regions(ompi_win *win);
bool ompi_rma_covers(const ompi_rma_regions *regions, uint64_t address, const ompi_run *run);
/* Whether an access to a dynamic window is in range. Also true if only the target can tell. */
bool ompi_rma_attached(ompi_win *win, ompi_rma_member *target, const ompi_rma_access *access);

/* origin.c. Performs an access, or sends it. */
int ompi_rma_issue(ompi_win *win, ompi_rma_member *target, ompi_rma_access *access);
int ompi_rma_await_packets(ompi_win *win, ompi_rma_member *first, int count, bool at_target);

/* serve.c. Sends an empty message. */
void ompi_rma_notify(ompi_comm *comm, int rank, int tag);

static inline ompi_request *ompi_rma_expect_notice(ompi_win *win, int rank, int tag)
{
    return ompi_post_recv(NULL, 0, ompi_type(MPI_BYTE), rank, tag, win->comm, OMPI_CONTEXT_POINT);
}

/* serve.c */
ompi_packet_handler ompi_rma_take_packet;

#endif
