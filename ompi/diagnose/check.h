/* The checks of buffers and windows, and the findings of all. Private to ompi/diagnose; callers
 * hold the lock. */
#ifndef OMPI_DIAGNOSE_CHECK_H
#define OMPI_DIAGNOSE_CHECK_H

#include "ompi/diagnose/observe.h"
#include "opal/util/list.h"

/* check_finding.c */

/* The program has an error, so the job must not end with status 0. */
void ompi_check_fail(void);

/* The same. Returns whether to print it, which is once for each kind and pair of places. */
bool ompi_check_finds(const char *kind, const ompi_site *one, const ompi_site *other);

/* check_buffer.c */
void ompi_check_buffers_begin(ompi_call *call);
void ompi_check_buffers_end(ompi_call *call, int error);
void ompi_check_buffers_close(void);

/* The origin buffers of a window's operations are in use until this. `rank` may be MPI_ANY_SOURCE.
 */
void ompi_check_release_origins(const ompi_object *win, int rank);

/* Whether a range is mapped, and is not a device's. */
bool ompi_is_host_memory(const void *start, int64_t bytes);

/* check_allocation.c */
void ompi_check_allocations(const ompi_call *call);
void ompi_check_note_allocation(const ompi_call *ended);

/* check_window.c. Beginning is collective in a fence. */
void ompi_check_window_begin(const ompi_call *call);
void ompi_check_window_end(const ompi_call *call);

/* check_collective.c: whether all members check, and make the same calls. */
bool ompi_can_check(const ompi_comm *comm);

#endif
