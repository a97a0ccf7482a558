/* Prefix reductions, by the doubling of Hillis and Steele. */
#include "ompi/coll/coll.h"
#include "ompi/coll/reduction.h"

/* Passes a partial result `distance` ranks up. Returns whether one came from below. */
static bool shift(coll_schedule *schedule, coll_data leaving, coll_data arriving, int distance)
{
    if (schedule->rank + distance < schedule->size)
        coll_send(schedule, leaving, schedule->rank + distance);
    if (schedule->rank >= distance)
        coll_recv(schedule, arriving, schedule->rank - distance);
    coll_wait(schedule);
    return schedule->rank >= distance;
}

static void plan_inclusive(coll_schedule *schedule, coll_data send, coll_data recv)
{
    coll_data partial = coll_operand(schedule, send), out = coll_result(schedule, recv);
    coll_data arriving = coll_scratch(schedule, out.count, out.type);
    for (int distance = 1; distance < schedule->size; distance *= 2) {
        if (shift(schedule, partial, arriving, distance)) {
            coll_combine(schedule, out, arriving, partial);
            partial = out;
        }
    }
    coll_copy(schedule, recv, partial);
}

static void plan_exclusive(coll_schedule *schedule, coll_data send, coll_data recv)
{
    bool is_last = schedule->rank == schedule->size - 1; /* whose input is in no result */
    coll_data partial = is_last ? send : coll_operand(schedule, send);
    if (schedule->rank == 0) {
        for (int distance = 1; distance < schedule->size; distance *= 2)
            coll_send(schedule, partial, distance);
        return;
    }
    coll_data out = coll_result(schedule, recv);
    coll_data inclusive = coll_scratch(schedule, out.count, out.type);
    coll_data arriving = coll_scratch(schedule, out.count, out.type);
    for (int distance = 1; distance < schedule->size; distance *= 2) {
        if (!shift(schedule, partial, arriving, distance))
            continue;
        if (schedule->rank + 2 * distance < schedule->size) {
            coll_combine(schedule, inclusive, arriving, partial);
            partial = inclusive;
        }
        if (distance == 1)
            coll_copy(schedule, out, arriving);
        else
            coll_combine(schedule, out, arriving, out);
    }
    coll_copy(schedule, recv, out);
}

static int launch(coll_data send, void *recvbuf, ompi_op *op, bool exclusive, ompi_comm *comm,
                  ompi_form form)
{
    if (comm->remote)
        return ompi_error(MPI_ERR_COMM, "a scan needs an intracommunicator");
    bool no_result = exclusive && comm->rank == 0;
    coll_data recv = {recvbuf, no_result ? 0 : send.count, send.type};
    bool in_place = send.buffer == MPI_IN_PLACE;
    int error = coll_check_reduction(&send, recv, op, comm, "count");
    if (!error && no_result && !in_place) /* or it would go on while the others fail */
        error = coll_check_apart(send, (coll_data){recvbuf, send.count, send.type});
    if (error)
        return error;
    if (!coll_bytes(send))
        return coll_launch_empty(comm, form);
    coll_room room;
    coll_schedule *schedule = coll_begin(&room, comm, COLL_SCAN, op, form);
    (exclusive ? plan_exclusive : plan_inclusive)(schedule, send, recv);
    return coll_launch(schedule);
}

int ompi_scan(const void *sendbuf, void *recvbuf, int64_t count, ompi_datatype *datatype,
              ompi_op *op, ompi_comm *comm, ompi_form form)
{
    return launch((coll_data){sendbuf, count, datatype}, recvbuf, op, false, comm, form);
}

int ompi_exscan(const void *sendbuf, void *recvbuf, int64_t count, ompi_datatype *datatype,
                ompi_op *op, ompi_comm *comm, ompi_form form)
{
    return launch((coll_data){sendbuf, count, datatype}, recvbuf, op, true, comm, form);
}
