/* Sessions, and the runtime that is up while there is one. MPI_Init holds a session of its own,
 * which has no handle that users see. Callers hold the lock. */
#ifndef OMPI_CORE_SESSION_H
#define OMPI_CORE_SESSION_H

#include "ompi/core/object.h"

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

typedef enum ompi_stage {
    OMPI_WORLD_UNBORN,
    OMPI_WORLD_STARTING,
    OMPI_WORLD_RUNNING,
    OMPI_WORLD_ENDING,
    OMPI_WORLD_ENDED,
} ompi_stage;

extern ompi_stage ompi_world_stage;

/* Calls a function once when the last session ends, while transports still work, newest first.
 * Adding one that is already there does nothing. */
void ompi_runtime_at_close(void (*function)(void));
void ompi_runtime_run_closers(void);

/* The thread level provided for `required`: itself, or the next higher one if it is not a level. */
int ompi_thread_level(int required);

/* The name of a level, and the level that the info key "thread_level" asks for. */
const char *ompi_thread_level_name(int required);
int ompi_thread_level_requested(const ompi_info *info, int *level);

/* Puts into a session's hints the memory kinds that it supports, given what `info` asks for. */
void ompi_memory_kinds_choose(ompi_info *hints, const ompi_info *info);

/* Puts the memory allocation kinds into the hints of a new communicator, window or file: those of
 * its session, and the user's assertion in `given` (which may be NULL) if all that it names is
 * supported. */
void ompi_memory_kinds_inherit(ompi_info *hints, const ompi_info *given,
                               const ompi_session *session);

#endif
