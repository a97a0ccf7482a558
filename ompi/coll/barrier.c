/* The barrier, which is an allreduce of nothing. */
#include "ompi/coll/coll.h"
#include "ompi/coll/offload.h"
#include "ompi/coll/reduction.h"
#include "ompi/coll/reuse.h"

void coll_plan_barrier(coll_schedule *schedule)
{
    coll_data nothing = coll_raw(NULL, 0);
    coll_choice choice = coll_choose(schedule, (coll_facts){.kind = COLL_BARRIER});
    coll_short_allreduce(schedule, nothing, nothing, choice.algorithm, COLL_ANY_ORDER);
    if (!coll_is_inter(schedule))
        return;
    if (schedule->rank == 0) {
        coll_send_across(schedule, nothing, 0);
        coll_recv_across(schedule, nothing, 0);
        coll_wait(schedule);
    }
    coll_bcast_by_tree(schedule, nothing, 0);
    coll_wait(schedule);
}

int ompi_barrier(ompi_comm *comm, ompi_form form)
{
    int error;
    if (coll_is_offered(comm, form) && coll_offload(comm, &(coll_offer){OPAL_COLL_BARRIER}, &error))
        return error;

    coll_room room;
    coll_schedule *schedule;
    coll_arguments call = {comm, COLL_BARRIER, .data = coll_raw(NULL, 0)};
    if (coll_begin_again(&room, &call, form, &schedule))
        return coll_launch(schedule);
    coll_plan_barrier(schedule);
    return coll_launch(schedule);
}
