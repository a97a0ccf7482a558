/* The barrier, which is an allreduce of nothing. */
#include "ompi/coll/coll.h"
#include "ompi/coll/reduction.h"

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
    coll_room room;
    coll_schedule *schedule = coll_begin(&room, comm, COLL_BARRIER, NULL, form);
    coll_plan_barrier(schedule);
    return coll_launch(schedule);
}
