/* The client's end of a PMI-1 connection. It is in the core because a server accepts one greeting
 * from a process, while pm/pmi is unloaded between sessions. Callers hold the lock.
 *
 * A server that goes away or breaks the protocol ends the process with a message. */
#ifndef OPAL_PMI_CLIENT_H
#define OPAL_PMI_CLIENT_H

#include "opal/pmi/wire.h"
#include "opal/progress/event.h"
#include "opal/registry/registry.h"
#include "opal/util/list.h"
#include "opal/util/process.h"

typedef struct opal_pmi_client {
    int fd;        /* or -1 */
    bool extended; /* the server is our mpirun */
    pid_t user;    /* the process that greeted the server, or 0 */
    bool in_barrier;
    int barriers;    /* how many we have entered */
    char space[257]; /* the name of the job's key-value space */
    struct evbuffer *input;
    opal_watch *watch;
    opal_list tickets; /* requests that are not yet answered */
    int last_ticket;
    opal_list sent_gets, queued_gets; /* of opal_pmi_get, oldest first */
    opal_list awaits;                 /* likewise */
} opal_pmi_client;

/* The server that started us, and the mpirun that we start in order to spawn if that is not ours.
 */
extern OPAL_API opal_pmi_client opal_pmi_launcher;
extern opal_pmi_client opal_pmi_spawner;

/* Finds the launcher's socket, the first time, and stores it in opal_pmi_launcher. */
OPAL_API opal_verdict opal_pmi_locate(void);

/* Whether the launcher's variables were meant for an MPI process that then started this one. */
OPAL_API bool opal_pmi_inherited(void);
OPAL_API void opal_pmi_note_inherited(void);

/* Makes the client ready for the calls below, given its descriptor. */
OPAL_API void opal_pmi_begin(opal_pmi_client *client);

/* Starts or stops reading the server's unsolicited lines during progress, and tells the server if
 * it is our launcher. */
void opal_pmi_set_open(opal_pmi_client *client, bool open);

/* Each of these sends one line, and adds the newline. */
OPAL_API void opal_pmi_send(opal_pmi_client *client, const char *format, ...) OPAL_PRINTF(2, 3);

/* Blocks, without running progress, for a reply with this command. The caller frees its text. */
OPAL_API opal_pmi_line opal_pmi_call(opal_pmi_client *client, const char *reply, const char *format,
                                     ...) OPAL_PRINTF(3, 4);

enum { OPAL_PMI_KEY_MAX = 64 };

typedef struct opal_pmi_get {
    opal_list link;
    char key[OPAL_PMI_KEY_MAX];
    int ticket;
    /* Runs in progress or in a blocking call, and frees the reply's text. It may start a get. */
    void (*done)(struct opal_pmi_get *get, opal_pmi_line reply);
} opal_pmi_get;

/* Starts an ordinary get, and does not wait for its reply. */
OPAL_API void opal_pmi_get_nb(opal_pmi_client *client, opal_pmi_get *get);

/* The same for our launcher only, which answers once that rank has put the value, or has ended. */
OPAL_API void opal_pmi_await_nb(opal_pmi_client *client, opal_pmi_get *get, int rank);

/* Sends a request with a new ticket number, and runs progress until our launcher answers it. The
 * caller frees the text. */
OPAL_API opal_pmi_line opal_pmi_ask(opal_pmi_client *client, const char *format, ...)
    OPAL_PRINTF(2, 3);

/* Entering first leaves the previous barrier. Leaving runs progress until all ranks have entered.
 */
OPAL_API void opal_pmi_enter_barrier(opal_pmi_client *client);
OPAL_API void opal_pmi_leave_barrier(opal_pmi_client *client);

/* For the end of the process. These need no lock, and do nothing in a forked child. */
void opal_pmi_finalize(opal_pmi_client *client);
void opal_pmi_abort(const opal_pmi_client *client, int status, const char *text);

/* Prints a line, and gives another launcher time to read all our output. It may drop what is unread
 * when it hears of an abort. */
void opal_pmi_say_last(const char *text);

/* Waits until the spawner's jobs have ended, if there is a spawner. */
void opal_pmi_dismiss_spawner(void);

/* In a fault-tolerant job, deaths in any job of the launcher reach opal_hooks.process_died during
 * progress while this is on. Turning it on reports all the earlier ones at once. */
void opal_pm_report_deaths(bool on);

/* Whether the launcher has reported this death. An opal_peer may be younger than that report. */
bool opal_pm_is_dead(uint64_t job, uint64_t rank);

#endif
