/* The barrier. */
#include "ompi/coll/algorithms.h"
#include "ompi/coll/coll.h"
#include "ompi/coll/hierarchy.h"
#include "ompi/coll/shm.h"

/* The dissemination barrier of Hensgen, Finkel and Manber. */
void coll_plan_barrier(coll_schedule *schedule)
{
    if (schedule->hosts) {
        coll_plan_barrier_by_host(schedule);
        return;
    }
    coll_data nothing = coll_raw(NULL, 0);
    for (int distance = 1; distance < schedule->size; distance *= 2) {
        coll_send(schedule, nothing, coll_ahead(schedule, distance));
        coll_recv(schedule, nothing, coll_ahead(schedule, -distance));
        coll_wait(schedule);
    }
}

void coll_plan_full_barrier(coll_schedule *schedule)
{
    coll_plan_barrier(schedule);
    if (!coll_is_inter(schedule))
        return;
    coll_data nothing = coll_raw(NULL, 0);
    if (schedule->rank == 0) {
        coll_send_across(schedule, nothing, 0);
        coll_recv_across(schedule, nothing, 0);
        coll_wait(schedule);
    }
    coll_plan_bcast(schedule, nothing, 0);
}

int ompi_barrier(ompi_comm *comm, ompi_form form)
{
    coll_shm *shm = coll_shm_for(comm, form);
    if (shm)
        return coll_shm_phase(shm, 0, NULL);

    coll_room room;
    coll_schedule *schedule = coll_begin(&room, comm, COLL_BARRIER, NULL, form);
    coll_plan_full_barrier(schedule);
    return coll_launch(schedule);
}
