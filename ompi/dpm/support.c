/* Small things that several of the dynamic-process calls need. */
#include "ompi/dpm/support.h"

#include "ompi/coll/coll.h"
#include "ompi/core/error.h"
#include "ompi/ft/ft.h"
#include "opal/progress/event.h"

int ompi_dpm_check_root(int root, const ompi_comm *comm)
{
    if (comm->remote)
        return ompi_comm_check_intra(comm, "comm");
    if (root < 0 || root >= comm->size)
        return ompi_error(MPI_ERR_ROOT, "root is %d, and the communicator has %d ranks", root,
                          comm->size);
    return MPI_SUCCESS;
}

int ompi_dpm_gather_members(ompi_comm *comm)
{
    int error = ompi_barrier(comm, OMPI_BLOCKING);
    return error ? error : ompi_ft_check(comm);
}

int ompi_dpm_root_info(MPI_Info handle, const char *name, const ompi_info **info)
{
    *info = ompi_lookup(handle, OMPI_INFO);
    return *info || handle == MPI_INFO_NULL ? MPI_SUCCESS
                                            : ompi_bad_handle(name, handle, OMPI_INFO);
}

static void note_events(void *seen, int events)
{
    *(int *)seen |= events;
}

bool ompi_dpm_await_descriptor(int fd, int events, int64_t timeout)
{
    int seen = 0;
    opal_watch *watch = opal_watch_new(fd, note_events, &seen);
    opal_watch_set(watch, events, timeout);
    opal_waiter waiter = {0};
    while (!seen)
        opal_wait(&waiter);
    opal_watch_free(watch);
    return seen & events;
}
