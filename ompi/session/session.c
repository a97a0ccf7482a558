/* Sessions and their process sets. */
#include <stdlib.h>
#include <strings.h>

#include "generated/session.h"
#include "ompi/error/error.h"
#include "ompi/ft/ft.h"
#include "ompi/info/info.h"
#include "ompi/mpit/event.h"
#include "ompi/p2p/p2p.h"
#include "ompi/session/runtime.h"
#include "opal/pm.h"

static const struct {
    int level;
    const char *name;
} thread_levels[] = {
    {MPI_THREAD_SINGLE, "MPI_THREAD_SINGLE"},
    {MPI_THREAD_FUNNELED, "MPI_THREAD_FUNNELED"},
    {MPI_THREAD_SERIALIZED, "MPI_THREAD_SERIALIZED"},
    {MPI_THREAD_MULTIPLE, "MPI_THREAD_MULTIPLE"},
};

enum { PSET_WORLD, PSET_SELF, PSETS };
static const char *const pset_names[PSETS] = {"mpi://WORLD", "mpi://SELF"};

static size_t thread_level_index(int required)
{
    size_t index = 0;
    while (index + 1 < OPAL_LENGTH(thread_levels) && thread_levels[index].level < required)
        index++;
    return index;
}

int ompi_thread_level(int required)
{
    return thread_levels[thread_level_index(required)].level;
}

static int requested_thread_level(const ompi_info *info, int *level)
{
    const char *name = ompi_info_value(info, "thread_level");
    *level = MPI_THREAD_MULTIPLE;
    if (!name)
        return MPI_SUCCESS;
    for (size_t i = 0; i < OPAL_LENGTH(thread_levels); i++) {
        if (strcasecmp(name, thread_levels[i].name) == 0) {
            *level = thread_levels[i].level;
            return MPI_SUCCESS;
        }
    }
    return ompi_error(MPI_ERR_INFO_VALUE,
                      "thread_level is \"%s\", and must be MPI_THREAD_SINGLE, MPI_THREAD_FUNNELED, "
                      "MPI_THREAD_SERIALIZED or MPI_THREAD_MULTIPLE",
                      name);
}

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
    ompi_info_put(made->hints, "thread_level",
                  thread_levels[thread_level_index(thread_level)].name);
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
        error = requested_thread_level(info, &level);
    if (!error)
        error = ompi_session_open(level, info, errhandler, session);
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

int ompi_session_get_info(ompi_session *session, ompi_info **info_used)
{
    *info_used = ompi_info_copy(session->hints);
    return MPI_SUCCESS;
}

int ompi_session_get_num_psets(ompi_session *session, ompi_info *info, int *npset_names)
{
    *npset_names = PSETS;
    return MPI_SUCCESS;
}

int ompi_session_get_nth_pset(ompi_session *session, ompi_info *info, int n, int *pset_len,
                              char *pset_name)
{
    if (n < 0 || n >= PSETS)
        return ompi_error(MPI_ERR_ARG, "n is %d, and there are %d process sets", n, PSETS);
    if (*pset_len < 0)
        return ompi_bad_length("pset_len", *pset_len);
    if (*pset_len > 0 && !pset_name)
        return ompi_bad_pointer("pset_name");
    ompi_text_out(pset_name, pset_len, pset_names[n]);
    return MPI_SUCCESS;
}

static int find_pset(const char *name, int *pset)
{
    for (*pset = 0; *pset < PSETS; ++*pset)
        if (strcasecmp(name, pset_names[*pset]) == 0)
            return MPI_SUCCESS;
    return ompi_error(MPI_ERR_ARG, "pset_name is \"%s\", and the process sets are %s and %s", name,
                      pset_names[PSET_WORLD], pset_names[PSET_SELF]);
}

int ompi_session_get_pset_info(ompi_session *session, const char *pset_name, ompi_info **info)
{
    int pset;
    int error = find_pset(pset_name, &pset);
    if (error)
        return error;
    *info = ompi_info_new();
    ompi_info_put_integer(*info, "mpi_size", pset == PSET_WORLD ? opal_process.size : 1);
    return MPI_SUCCESS;
}

int ompi_group_from_session_pset(ompi_session *session, const char *pset_name,
                                 ompi_group **newgroup)
{
    int pset;
    int error = find_pset(pset_name, &pset);
    if (error)
        return error;
    *newgroup = pset == PSET_WORLD ? ompi_group_of_job(session) : ompi_group_of_self(session);
    return MPI_SUCCESS;
}
