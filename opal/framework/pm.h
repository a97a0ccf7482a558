/* The pm framework: what a process learns from, and asks of, whatever launched it.
 *
 * The connection is made at the first opal_pm_open() and lasts until exit, while the plugin comes
 * and goes. Callers hold the lock and have the framework open. */
#ifndef OPAL_FRAMEWORK_PM_H
#define OPAL_FRAMEWORK_PM_H

#include <stdatomic.h>
#include <sys/types.h>

#include "opal/pmi/wire.h"
#include "opal/registry/registry.h"
#include "opal/util/hostmap.h"
#include "opal/util/map.h"
#include "opal/util/process.h"

/* Acquire and release the framework. Between them, the launcher counts an exit as a failure. */
opal_verdict opal_pm_open(void);
void opal_pm_close(void);

/* Tell our launcher the state of this process, by which it classifies and describes a failure. A
 * process is alone from when it releases its last peer in another job until it gets the next. */
void opal_pm_note_world(bool open);
void opal_pm_note_alone(bool alone);

/* Publishes up to OPAL_ENDPOINT_MAX bytes under a key of lower-case letters and digits, once for
 * each key. */
void opal_pm_put(const char *key, const void *data, size_t bytes);

/* Copies what a rank put before a fence that has ended, and returns its size, or -1 if there is
 * nothing. It also finds what a rank is known to have committed, once any opal_pm_await() has
 * returned. Blocks, and never runs progress. */
ssize_t opal_pm_get(int rank, const char *key, void *data, size_t room);

typedef struct opal_pm_request {
    int rank;
    const char *key;
    void *data;
    size_t room;
    bool unfenced;    /* it was only committed, and so may still be on its way to our server */
    ssize_t bytes;    /* out: what opal_pm_get() would return */
    atomic_bool done; /* out: set last, perhaps by another thread, which then wakes the process */
} opal_pm_request;

/* Starts the same without waiting, so a packet handler may call it. Progress completes the request,
 * which must be done before the framework is closed. Many may be under way. */
void opal_pm_get_nb(opal_pm_request *request);

/* Makes the puts so far visible to opal_pm_await() with no fence, and without waiting for any other
 * rank. Every process calls it once, after its first open. */
void opal_pm_commit(void);

/* Like opal_pm_get(), for what a rank puts before opal_pm_commit(). Runs progress until it has. */
ssize_t opal_pm_await(int rank, const char *key, void *data, size_t room);

/* Runs progress until every rank that is still alive has called it. */
void opal_pm_fence(void);

/* The hosts of the job's ranks, the same in all of them and valid until exit. If the launcher does
 * not say, each rank counts as a host. Only the first call asks it. Never runs progress. */
OPAL_API const opal_hostmap *opal_pm_hostmap(void);

/* The launcher's own directory of names, where it has one that reaches other hosts. Names have
 * at most 48 letters, digits and hyphens. Looking up returns a text to free(), or NULL. */
bool opal_pm_publish(const char *name, const char *text);
void opal_pm_unpublish(const char *name);
char *opal_pm_look_up(const char *name);

/* One program of a job to be spawned. Any of the texts but the command may be NULL. */
typedef struct opal_app {
    const char *command;
    char *const *arguments; /* after the command, ending with NULL */
    char *const *settings;  /* NAME=VALUE, over the caller's environment, ending with NULL */
    const char *wdir, *path, *host, *hostfile;
    int count;
} opal_app;

typedef struct opal_spawn {
    const opal_app *apps;
    int app_count;
    const char *parent;
    bool has_listener; /* other hosts can reach what `parent` names */

    uint64_t job;        /* out: the new job */
    bool needs_listener; /* out: it failed only because has_listener was false */
} opal_spawn;

/* Starts a new job. Runs progress until all its processes have opened this framework, or fails,
 * leaving none, if one cannot start or ends before then. Threads may call it at once. */
opal_verdict opal_pm_spawn(opal_spawn *spawn);

/* Whether rank 0 of the job that opal_pm_spawn() stored is still there. Runs progress. */
bool opal_pm_is_running(uint64_t job);

/* Ends the job. Our launcher gets the text, a whole message as it would be printed but for the last
 * newline, and then this does not return. Another launcher is told after the text is printed, and
 * again it does not return. With no launcher it returns, having printed nothing. Any thread may
 * call, without the lock and with the framework closed. */
void opal_pm_abort(int status, const char *text);

/* The first step of that, for a caller whose text is costly to make. */
void opal_pm_await_turn_to_speak(void);

/* The operations of a component. State that must outlast the plugin is kept in the core. */
typedef struct opal_pm_ops {
    opal_verdict (*connect)(opal_process_info *process); /* called until it succeeds once */
    void (*put)(const char *key, const void *data, size_t bytes);
    ssize_t (*get)(int rank, const char *key, void *data, size_t room);
    void (*commit)(void);
    ssize_t (*await)(int rank, const char *key, void *data, size_t room);
    void (*fence)(void);

    void (*get_nb)(opal_pm_request *request); /* optional; `get` stands in for it */

    /* Optional, and only in a job on several hosts. The first describes the placement, or leaves
     * the mapping empty. The second is the simpler way, which stores a host's number for each rank.
     */
    void (*map_ranks)(opal_mapping *mapping);
    bool (*locate_ranks)(uint32_t *hosts);

    /* Optional, all or none. */
    bool (*publish)(const char *name, const char *text);
    void (*unpublish)(const char *name);
    char *(*look_up)(const char *name);

    /* Optional, both or none, for a plugin that keeps itself loaded once it has connected. They are
     * called without the lock, and only in the process that connected. */
    void (*abort)(int status);
    void (*disconnect)(void);
} opal_pm_ops;

/* Where a component may keep this process's own values, which must outlast the plugin. */
extern OPAL_API opal_map opal_pm_values;

#endif
