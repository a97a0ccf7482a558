/* What the World Model and the Sessions Model share. Callers hold the lock. */
#ifndef OMPI_RUNTIME_RUNTIME_H
#define OMPI_RUNTIME_RUNTIME_H

#include "ompi/core/session.h"

/* The first reference brings the runtime up, and the last takes it down. Both may wait. */
int ompi_runtime_acquire(void);
void ompi_runtime_release(void);

/* Whether this is a forked child of the process that brought it up. Exit handlers finalise there
 * too, and must leave the parent's links and launcher alone. */
bool ompi_runtime_is_inherited(void);

/* Makes a session that holds the runtime. `info` may be NULL. */
int ompi_session_open(int thread_level, const ompi_info *info, ompi_errhandler *errhandler,
                      ompi_session **session);

/* Frees its communicators and waits for its buffered sends. An error does not stop it. */
int ompi_session_drain(ompi_session *session);

/* Ends a drained session, and drops the caller's reference. */
void ompi_session_close(ompi_session *session);

/* MPIX_Query_cuda_support and MPIX_Query_rocm_support. Takes the lock. */
int ompi_query_support(const char *accelerator);

#endif
