/* The messages between mpirun and the daemons, which form a tree with mpirun at its root.
 *
 * Most go from end to end, in order and exactly once: they are numbered, and their sender keeps
 * them until they are acknowledged, so that it can send them again if a daemon on the way is lost.
 * The others go to a neighbour only, which may combine them. The comments list each message's
 * fields. */
#ifndef OMPI_TOOLS_MPIRUN_TREE_MESSAGE_H
#define OMPI_TOOLS_MPIRUN_TREE_MESSAGE_H

#include "ompi/tools/mpirun/texts.h"
#include "opal/util/list.h"

/* A daemon has the number of its host in placement/pool.h, where mpirun's own is the first. */
enum { LOCAL_DAEMON = 0, ROOT = -1, NO_DAEMON = -2 };

typedef enum message_type {
    /* To a neighbour */
    MESSAGE_HELLO,  /* version, daemon or NO_DAEMON, ticket, host name, its last parent */
    MESSAGE_ASSIGN, /* daemon, its parent or NO_DAEMON for "ask again", the parent's address */
    MESSAGE_ATTACH, /* daemon */
    MESSAGE_GET,    /* a value_request */
    MESSAGE_VALUE,  /* the request, the value or none */
    MESSAGE_ARRIVE, /* job, epoch, hosts that are in the fence, the waiting ranks' round or 0 */

    /* In either direction, with no number of its own */
    MESSAGE_ACKNOWLEDGE, /* the last number that was received */

    /* To mpirun */
    MESSAGE_ADOPTED,      /* daemon */
    MESSAGE_LOST,         /* daemon, whether its host fell silent */
    MESSAGE_READY,        /* the listener's address, the host's hardware */
    MESSAGE_AGENT_FAILED, /* ticket, wait status, reason */
    MESSAGE_QUITTING,     /* why the daemon cannot go on */
    MESSAGE_SIGNALLED,    /* signal */
    MESSAGE_NOTICE,       /* a text for the user */
    MESSAGE_FAILED,       /* job or 0 for all, status, why it cannot go on */
    MESSAGE_PROCESSES,    /* the first job, count, and for each rank its number, pid and program */
    MESSAGE_STARTED,      /* job: all its ranks on the host have started MPI */
    MESSAGE_ABORTED,      /* a rank's report, code, text or none */
    MESSAGE_DISCONNECTED, /* a rank's report: its MPI process has died */
    MESSAGE_ENDED,        /* a rank's report */
    MESSAGE_ALONE,        /* a rank's report: it has joined or left other jobs */
    MESSAGE_PUT,          /* job, rank, slot, value */
    MESSAGE_REQUEST,      /* job, rank, client, a PMI line that the daemon does not serve */
    MESSAGE_CLIENT_GONE,  /* client */
    MESSAGE_BLOCKED,      /* whether a wait has changed, whether threads may end one, the shortest
                             in seconds, names of jobs */
    MESSAGE_STATE,        /* ticket, job, rank, presence, an ompi_state or nothing */
    MESSAGE_OUTPUT,       /* job's number, rank, pid, stream, time, bytes; none at the end */
    MESSAGE_STREAMS,      /* whether any is open, so that more output may come */
    MESSAGE_INPUT_TAKEN,  /* bytes so far, or INT64_MAX if no reader is left */
    MESSAGE_INPUT_MODES,  /* whether the reader wants lines, echo, and newlines for returns */
    MESSAGE_DONE,         /* no rank and no output is left */

    /* From mpirun */
    MESSAGE_SETUP,        /* a daemon_setup */
    MESSAGE_RESEND,       /* the way to mpirun has changed */
    MESSAGE_START_AGENT,  /* ticket, command, input */
    MESSAGE_AGENT_WORKED, /* ticket */
    MESSAGE_FENCE_PLAN,   /* job, epoch, the job's hosts in the subtree */
    MESSAGE_RANKS,        /* job, count, and for each rank its number, appnum and processors */
    MESSAGE_JOB,          /* job, its job_specification: start those ranks */
    MESSAGE_RELEASE,      /* job: its fence is complete */
    MESSAGE_DIED,         /* the job's name, rank */
    MESSAGE_REPLY,        /* client, a PMI line */
    MESSAGE_KILL,         /* job */
    MESSAGE_FORGET,       /* job */
    MESSAGE_QUERY,        /* ticket */
    MESSAGE_SAMPLE,       /* the ranks are to send their stacks */
    MESSAGE_CREDIT,       /* stream, bytes */
    MESSAGE_CLOSE_OUTPUT, /* stream: its reader has gone */
    MESSAGE_INPUT,        /* bytes; none at the end */
    MESSAGE_SIGNAL,       /* signal */
    MESSAGE_TERMINATE,    /* signal or 0 after a good end, milliseconds, whether in a hurry */
    MESSAGE_EXIT,         /* the status of a failure, or -1 */
    MESSAGE_TYPES
} message_type;

enum { BROADCAST = -1 };

typedef struct message {
    int references;
    message_type type;
    int daemon;        /* that it comes from, if it goes up */
    uint64_t sequence; /* or 0 */
    int hops;          /* if it came down: the length of `path`, or BROADCAST */
    int32_t *path;     /* the daemons that it has yet to reach, the last being its target */
    char *bytes;
    size_t length, capacity, position;
} message;

/* Handlers borrow their message. Functions that send one take over the caller's reference. */
typedef void message_fn(message *received);

message *message_new(message_type type);
message *message_hold(message *shared);
void message_release(message *shared);

/* A new message with these numbers as its first fields. */
#define MESSAGE(type, ...)                                                                         \
    message_of(type, (int64_t[]){__VA_ARGS__}, OPAL_LENGTH(((int64_t[]){__VA_ARGS__})))
message *message_of(message_type type, const int64_t *numbers, size_t count);

void pack_number(message *out, int64_t number);
void pack_bytes(message *out, const void *bytes, size_t count);
void pack_text(message *out, const char *text); /* may be NULL */
void pack_texts(message *out, const texts *list);

/* Only a process that has proved the secret can send to us. So if a field is missing or out of its
 * range, these end the process. Pointers lead into the message. */
int64_t unpack_number(message *in);
int unpack_int(message *in, int least, int most);
const void *unpack_bytes(message *in, size_t *count);
void unpack_exactly(message *in, void *bytes, size_t count);
const char *unpack_text(message *in);
char *unpack_copy(message *in); /* of a text that may be NULL, to free() */
void unpack_texts(message *in, texts *list);
_Noreturn void message_refuse(const message *in);

/* One end's messages that are not yet acknowledged, and its count of the other end's. */
typedef struct message_log {
    message **sent;
    size_t count, capacity;
    uint64_t received;  /* the last number */
    size_t owed_weight; /* of those received since the last acknowledgement */
} message_log;

void message_log_keep(message_log *log, message *sent);
void message_log_trim(message_log *log, uint64_t acknowledged);

/* Notes a message as received. Returns an acknowledgement to send, or NULL if none is due. */
message *message_log_receive(message_log *log, const message *received);

#endif
