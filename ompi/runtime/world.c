/* The World Model: MPI_Init, MPI_Finalize and MPI_Abort. */
#include <pthread.h>

#include "generated/session.h"
#include "ompi/comm/introduce.h"
#include "ompi/core/error.h"
#include "ompi/core/error_code.h"
#include "ompi/core/info.h"
#include "ompi/diagnose/diagnose.h"
#include "ompi/dpm/dpm.h"
#include "ompi/p2p/p2p.h"
#include "ompi/runtime/runtime.h"
#include "opal/framework/pm.h"
#include "opal/util/message.h"

static pthread_t main_thread;

int ompi_init_thread(int *argc, char ***argv, int required, int *provided)
{
    if (ompi_world_stage == OMPI_WORLD_ENDED)
        return ompi_error(MPI_ERR_OTHER, "it was called after MPI_Finalize; a program that starts "
                                         "MPI again can use MPI_Session_init");
    if (ompi_world_stage != OMPI_WORLD_UNBORN)
        return ompi_error(MPI_ERR_OTHER, "MPI is initialised already");

    ompi_world_stage = OMPI_WORLD_STARTING;
    int error = ompi_session_open(required, NULL, NULL, &ompi_world_session);
    if (error) {
        ompi_world_stage = OMPI_WORLD_UNBORN;
        return error;
    }
    ompi_world_session->object.kind = OMPI_NO_KIND;
    main_thread = pthread_self();
    ompi_info_describe_launch(argc ? *argc : 0, argv ? *argv : NULL);
    opal_pm_note_world(true);
    opal_peers_exchange_endpoints();
    ompi_comm_open_world(ompi_world_session);
    const ompi_comm *world = ompi_lookup(MPI_COMM_WORLD, OMPI_COMM);
    ompi_introduce(world->group, world->group, false);
    ompi_watch_next_host(world->group);
    if (opal_process.parent)
        error = ompi_dpm_meet_parent();
    ompi_diagnose_start_world();
    ompi_world_stage = OMPI_WORLD_RUNNING;
    *provided = ompi_world_session->thread_level;
    return error;
}

int ompi_finalize(void)
{
    if (ompi_world_stage < OMPI_WORLD_RUNNING)
        return ompi_error(MPI_ERR_OTHER, "it was called before MPI_Init");
    if (ompi_world_stage > OMPI_WORLD_RUNNING)
        return ompi_error(MPI_ERR_OTHER, "it has been called already");
    if (ompi_runtime_is_inherited()) {
        ompi_world_stage = OMPI_WORLD_ENDED;
        return MPI_SUCCESS;
    }
    ompi_world_stage = OMPI_WORLD_ENDING;

    /* A failure goes to the handler of MPI_COMM_SELF, which is gone by the time it is raised. */
    ompi_session *session = ompi_world_session;
    const ompi_object *self = ompi_lookup(MPI_COMM_SELF, OMPI_COMM);
    session->object.errhandler = ompi_retain(self->errhandler);

    int error = ompi_session_drain(session);
    if (error)
        ompi_error_blame(&session->object);
    ompi_buffer_close_process();
    ompi_diagnose_end_world();
    opal_pm_fence();
    opal_pm_note_world(false);
    ompi_world_session = NULL;
    ompi_session_close(session);
    ompi_world_stage = OMPI_WORLD_ENDED;
    return error;
}

/* With sessions alone, no thread is special and any may call. */
int ompi_query_thread(int *provided)
{
    *provided = ompi_world_session ? ompi_world_session->thread_level : MPI_THREAD_MULTIPLE;
    return MPI_SUCCESS;
}

int ompi_is_thread_main(int *flag)
{
    *flag = ompi_world_session && pthread_equal(main_thread, pthread_self());
    return MPI_SUCCESS;
}

/* It takes no lock, so that it works from a signal handler and whatever other threads are doing. */
int ompi_abort(MPI_Comm comm, int errorcode)
{
    opal_abort(ompi_exit_status(errorcode), "called MPI_Abort with error code %d.", errorcode);
}
