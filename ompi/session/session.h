/* Sessions, and the runtime that is up while there is one. MPI_Init holds a session of its own,
 * which has no handle that users see. Callers hold the lock. */
#ifndef OMPI_SESSION_H
#define OMPI_SESSION_H

#include "ompi/object.h"

struct ompi_session {
    ompi_object object;
    int thread_level;
    bool ending; /* MPI_Session_finalize has begun */
    ompi_info *hints;
    struct ompi_buffer *buffer; /* see ompi/p2p/p2p.h */
};

/* Whether any session is open. */
extern OPAL_NEAR bool ompi_running;

/* The session behind MPI_COMM_WORLD, or NULL outside MPI_Init and MPI_Finalize. */
extern ompi_session *ompi_world_session;

/* Calls a function once when the last session ends, while transports still work, newest first.
 * Adding one that is already there does nothing. */
void ompi_runtime_at_close(void (*function)(void));

/* Puts the memory allocation kinds into the hints of a new communicator, window or file: those of
 * its session, and the user's assertion in `given` (which may be NULL) if all that it names is
 * supported. */
void ompi_memory_kinds_inherit(ompi_info *hints, const ompi_info *given,
                               const ompi_session *session);

/* MPIX_Query_cuda_support and its twin. Takes the lock. */
int ompi_query_support(const char *accelerator);

#endif
