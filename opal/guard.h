/* Guards a system call that we can do without. A seccomp filter may kill its caller, so under one a
 * child makes a trial first. */
#ifndef OPAL_GUARD_H
#define OPAL_GUARD_H

#include <pthread.h>

#include "opal/base.h"

enum { OPAL_KILLED = -1 }; /* in the place of an errno value */

typedef struct opal_guard {
    int (*trial)(void); /* makes only system calls, and returns 0 or an errno value */

    /* Filters belong to threads. These are the latest to have been seen surviving theirs. */
    pthread_t survivors[64];
    size_t survivor_count;
    bool deadly;
} opal_guard;

/* Returns the outcome of a trial. */
OPAL_API int opal_guard_try(opal_guard *guard);

/* Whether this thread may make the call. A program may take on a filter at any time, so ask each
 * time. That costs one short system call. */
OPAL_API bool opal_guard_allows(opal_guard *guard);

#endif
