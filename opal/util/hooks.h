/* The calls from a folder of opal up to a later layer. ompi/runtime/hooks.c sets them all. */
#ifndef OPAL_UTIL_HOOKS_H
#define OPAL_UTIL_HOOKS_H

#include "opal/util/process.h"

typedef struct opal_hook_table {
    /* Ends the job through its launcher, and returns only if there is none. It needs no lock. */
    void (*abort_job)(int status, const char *text);

    /* The same, and shows the calling thread's stack. */
    void (*abort_with_stack)(int status, const char *text);

    /* Called again and again, between sleeps, once a waiter has seen nothing happen for
     * OPAL_LONG_WAIT. `since` is when that began. It may not wait. */
    void (*long_wait)(int64_t since, int64_t now);

    /* The opal_presence of the vendor's library that an accelerator component needs. */
    int (*vendor_presence)(const char *component);

    /* The launcher has reported a death. */
    void (*process_died)(opal_name name);

    /* What this rank is doing, in hexadecimal, for the launcher. The caller frees it. It is NULL
     * if the program is outside MPI. */
    char *(*encode_state)(void);
} opal_hook_table;

extern OPAL_NEAR const opal_hook_table opal_hooks;

#endif
