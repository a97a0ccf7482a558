/* The operands and results of reductions: their checks, and their stand-ins. */
#include "ompi/coll/input.h"
#include "ompi/coll/reduction.h"

int coll_check_side(coll_data data, const char *buffer, const char *count, const ompi_op *op)
{
    int error = coll_check_data(data, &(coll_names){buffer, count, "datatype"});
    if (error)
        return error;
    return op ? ompi_op_check(op, data.type) : ompi_no_object("op", OMPI_OP);
}

int coll_check_reduction(coll_data *send, coll_data recv, const ompi_op *op, const ompi_comm *comm,
                         const char *count)
{
    int error = coll_check_side(recv, "recvbuf", count, op);
    if (error)
        return error;
    bool in_place = coll_in_place(comm, send->buffer);
    if (in_place)
        send->buffer = recv.buffer;
    error =
        coll_check_data(*send, &(coll_names){in_place ? "recvbuf" : "sendbuf", count, "datatype"});
    return error || in_place ? error : coll_check_apart(*send, recv);
}

typedef enum role { RESULT, OPERAND, SHORT_OPERAND } role;

static coll_data stand_in(coll_schedule *schedule, coll_data data, role use)
{
    ompi_datatype *type = data.type;
    if (!coll_bytes(data))
        return coll_raw(NULL, 0);
    ompi_datatype *unit = schedule->op->function ? type : type->basic;
    int64_t count = unit == type ? data.count : coll_bytes(data) / unit->size;
    void *start = ompi_displace(data.buffer, type->true_lb);
    if (use != SHORT_OPERAND && (schedule->residence.context || !opal_on_device(start))) {
        if (unit == type)
            return data;
        if (type->dense && unit->dense)
            return (coll_data){start, count, unit};
    }
    coll_data scratch = coll_scratch(schedule, count, unit);
    if (use != RESULT)
        coll_copy(schedule, scratch, data);
    return scratch;
}

coll_data coll_operand_in_blocks(coll_schedule *schedule, coll_data data, int blocks)
{
    bool copied = coll_copies_input(schedule, (coll_bytes(data) + blocks - 1) / blocks);
    return stand_in(schedule, data, copied ? SHORT_OPERAND : OPERAND);
}

coll_data coll_operand(coll_schedule *schedule, coll_data data)
{
    bool copied = coll_copies_input(schedule, coll_bytes(data));
    return stand_in(schedule, data, copied ? SHORT_OPERAND : OPERAND);
}

coll_data coll_result(coll_schedule *schedule, coll_data data)
{
    return stand_in(schedule, data, RESULT);
}
