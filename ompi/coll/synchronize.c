/* The synchronisation in a call that makes a communicator, a window or a file.
 *
 * A member that dies after it has finished such a call must not make it fail in the others. Yet
 * they cannot tell that death from an earlier one, after which they must stop waiting. So where
 * processes can fail, the call ends with one more barrier, whose outcome is ignored. A member that
 * leaves that barrier normally knows that all members have finished the first one. */
#include "ompi/coll/algorithms.h"
#include "ompi/coll/coll.h"
#include "opal/framework/pm.h"

/* Whether a member may die without ending the job. All members give the same answer, although their
 * jobs may have been started differently. */
static bool outlives_failures(const ompi_comm *comm)
{
    if (opal_process.fault_tolerant || comm->group->spans_jobs)
        return true;
    return comm->remote &&
           (comm->remote->spans_jobs || ompi_group_name(comm->remote, 0).job != opal_process.job);
}

void ompi_coll_confirm(ompi_comm *comm)
{
    if (outlives_failures(comm))
        ompi_barrier(comm, OMPI_BLOCKING);
}

int ompi_coll_synchronize(ompi_comm *comm, ompi_form form)
{
    if (!outlives_failures(comm))
        return ompi_barrier(comm, form);
    coll_room room;
    coll_schedule *schedule = coll_begin(&room, comm, COLL_BARRIER, NULL, form);
    coll_plan_barrier(schedule);
    schedule->essential = schedule->count;
    coll_plan_barrier(schedule);
    return coll_launch(schedule);
}
