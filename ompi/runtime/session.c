/* The Sessions Model: starting and ending a session. */
#include <stdlib.h>

#include "generated/session.h"
#include "ompi/comm/life.h"
#include "ompi/core/error.h"
#include "ompi/core/hooks.h"
#include "ompi/core/info.h"
#include "ompi/ft/ft.h"
#include "ompi/p2p/p2p.h"
#include "ompi/runtime/runtime.h"

static void destroy(void *object)
{
    ompi_session *session = object;
    ompi_release(session->hints);
    free(session);
}

int ompi_session_open(int thread_level, const ompi_info *info, ompi_errhandler *errhandler,
                      ompi_session **session)
{
    int error = ompi_runtime_acquire();
    if (error)
        return error;
    ompi_session *made = opal_alloc(1, sizeof *made);
    ompi_object_init(made, OMPI_SESSION, destroy);
    made->object.errhandler = ompi_retain(errhandler);
    made->thread_level = ompi_thread_level(thread_level);
    made->hints = ompi_info_new();
    ompi_info_put(made->hints, "thread_level", ompi_thread_level_name(thread_level));
    ompi_memory_kinds_choose(made->hints, info);
    ompi_event(OMPI_EVENT_SESSION_OPENED, made->object.id, made->thread_level);
    *session = made;
    return MPI_SUCCESS;
}

int ompi_session_drain(ompi_session *session)
{
    int error = ompi_comm_close_session(session);
    ompi_ft_leave_session(session);
    ompi_buffer_close(&session->buffer);
    return error;
}

void ompi_session_close(ompi_session *session)
{
    ompi_event(OMPI_EVENT_SESSION_CLOSED, session->object.id);
    session->object.kind = OMPI_NO_KIND; /* groups may keep it */
    ompi_release(session);
    ompi_runtime_release();
}

int ompi_session_init(ompi_info *info, ompi_errhandler *errhandler, ompi_session **session)
{
    int level;
    int error = ompi_errhandler_check(errhandler, OMPI_SESSION);
    if (!error)
        error = ompi_thread_level_requested(info, &level);
    if (!error)
        error = ompi_session_open(level, info, errhandler, session);
    if (!error)
        opal_peers_publish_endpoint();
    if (!error && !ompi_info_key(ompi_lookup(MPI_INFO_ENV, OMPI_INFO), 0))
        ompi_info_describe_launch(0, NULL);
    return error;
}

int ompi_session_finalize(ompi_session **session)
{
    if ((*session)->ending)
        return ompi_error(MPI_ERR_SESSION, "session is being finalised already");
    (*session)->ending = true;
    if (ompi_runtime_is_inherited()) {
        *session = NULL;
        return MPI_SUCCESS;
    }
    int error = ompi_session_drain(*session);
    ompi_session_close(*session);
    *session = NULL;
    return error;
}
