/* What the program's other threads mean for a deadlock. Private to ompi/diagnose; callers hold the
 * lock. */
#ifndef OMPI_DIAGNOSE_THREADS_H
#define OMPI_DIAGNOSE_THREADS_H

#include "opal/util/base.h"

bool ompi_has_other_threads(void);

/* Whether another thread exists that may call MPI while this one is blocked in it. */
bool ompi_threads_may_call(void);

/* Notes that this thread is in a long wait. It calls this about once a second. */
void ompi_threads_note_waiter(void);

/* Whether this thread is the only one that is in a long wait. */
bool ompi_is_only_waiter(void);

/* Since when all other threads have been in such waits, or blocked with no time limit; or 0. */
int64_t ompi_threads_blocked_since(int64_t now);

#endif
