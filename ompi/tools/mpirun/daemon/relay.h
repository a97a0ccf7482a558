/* A job on several hosts. mpirun hands it to another launcher, which starts "mpirun --relay" for
 * each rank. That relay gives the rank its environment and processors, as mpirun does on one host,
 * and writes back how it ended. So options, messages and exit statuses are the same under all. */
#ifndef OMPI_TOOLS_MPIRUN_DAEMON_RELAY_H
#define OMPI_TOOLS_MPIRUN_DAEMON_RELAY_H

#include <signal.h>

#include "ompi/tools/mpirun/placement/map.h"
#include "opal/oob/listener.h"
#include "opal/oob/oob.h"

/* What mpirun tells its relays, besides the options. */
typedef struct relay_brief {
    opal_listener_address listener; /* mpirun's */
    rank_place *ranks;
} relay_brief;

/* Puts both into the environment, which every launcher carries and no other user can read. */
void brief_export(const relay_brief *brief);

/* Takes them out again, and fills in `options`. */
relay_brief brief_import(void);

/* The key of the relays' out-of-band messages, and the subject of the heartbeat connections in both
 * directions. */
enum { RELAY_SUBJECT = 0x52656c61 };

typedef enum relay_news {
    RELAY_PRESENT,     /* the first relay of a host, with its listener */
    RELAY_FAILED,      /* the job must end */
    RELAY_FAILED_LATE, /* a bad status after MPI_Finalize */
    RELAY_DISMISSED,   /* the launcher is ending the job */
    RELAY_CUT_SHORT,   /* likewise, while this rank was still starting MPI */
    RELAY_ABSENT,      /* it ended well, but without starting MPI */
    RELAY_WAITING,     /* it has long been waiting for the whole job to start MPI */
    RELAY_MET,         /* to a deputy: the whole job has */
} relay_news;

typedef struct relay_message {
    int32_t news, rank, status;
    opal_listener_address listener;
    char text[4096];
} relay_message;

/* A signal for a host's ranks. mpirun writes to the first relay, which tells the others. */
typedef struct relay_signal {
    int64_t number;
    uint64_t signature;
} relay_signal;

/* With the secret of mpirun's listener. */
uint64_t relay_sign_signal(const opal_listener_address *listener, int64_t number);

/* Call first, to speak to the mpirun that started us for a spawner (see deputy.h). */
void handover_become_deputy(void);

/* Tells the ranks which slots are left for their children, if a launcher could start those. */
void handover_offer_slots(void);

/* Each returns mpirun's exit status. */
int handover_run(const job_map *map);
int relay_run(void);

/* For both, which wait in the library's loop as their out-of-band messages do. Calls `handle` for
 * each of the blocked signals in the set. */
void relay_watch_signals(const sigset_t *set, void (*handle)(int signal, bool from_terminal));

/* Runs the loop while a condition holds, for at most so many milliseconds unless that is 0. */
void relay_wait_while(bool (*condition)(void), long milliseconds);

#endif
