/* What follows from a call's arguments. */
#include "ompi/diagnose/arguments.h"

#include "ompi/core/comm.h"
#include "ompi/datatype/datatype.h"
#include "ompi/io/file.h"
#include "ompi/rma/window.h"

ompi_comm *ompi_call_comm(const ompi_call *call)
{
    /* A send's or receive's scope is a communicator, but has no kind once the user frees it. */
    if (ompi_call_is(call, OMPI_CALL_SENDS | OMPI_CALL_RECEIVES))
        return (ompi_comm *)call->scope;
    switch (call->scope ? call->scope->kind : OMPI_NO_KIND) {
    case OMPI_COMM:
        return (ompi_comm *)call->scope;
    case OMPI_WIN:
        return ((ompi_win *)call->scope)->comm;
    case OMPI_FILE:
        return ((ompi_file *)call->scope)->comm;
    default:
        return NULL;
    }
}

ompi_amount ompi_side_amount(const ompi_side *side, int rank)
{
    int64_t bytes, count = side->counts.items ? ompi_number(side->counts, rank) : side->count;
    ompi_datatype *type = side->types ? ompi_type(side->types[rank]) : side->type;
    bool sound =
        type && type->committed && count >= 0 && !__builtin_mul_overflow(count, type->size, &bytes);
    return sound ? (ompi_amount){count, type} : (ompi_amount){0};
}

int64_t ompi_amount_bytes(ompi_amount amount)
{
    return amount.type ? amount.count * amount.type->size : 0;
}

/* The communicator, if the call has a pattern that we know. */
static const ompi_comm *patterned(const ompi_call *call)
{
    const ompi_comm *comm = call->function->pattern ? ompi_call_comm(call) : NULL;
    return comm && !comm->remote ? comm : NULL;
}

ompi_amount ompi_call_gives(const ompi_call *call, int rank)
{
    const ompi_comm *comm = patterned(call);
    bool in_place = call->send.buffer == MPI_IN_PLACE;
    switch (comm ? call->function->pattern : OMPI_PATTERN_NONE) {
    case OMPI_PATTERN_SAME:
    case OMPI_PATTERN_REDUCE_SCATTER:
        return ompi_side_amount(&call->receive, rank);
    case OMPI_PATTERN_GATHER:
        if (rank == call->root && !in_place)
            return ompi_side_amount(&call->send, rank);
        break;
    case OMPI_PATTERN_SCATTER:
        if (comm->rank == call->root)
            return ompi_side_amount(&call->send, rank);
        break;
    case OMPI_PATTERN_ALLGATHER:
        return ompi_side_amount(in_place ? &call->receive : &call->send, comm->rank);
    case OMPI_PATTERN_ALLTOALL:
        return ompi_side_amount(in_place ? &call->receive : &call->send, rank);
    case OMPI_PATTERN_NONE:
        break;
    }
    return (ompi_amount){0};
}

ompi_amount ompi_call_expects(const ompi_call *call, int rank)
{
    const ompi_comm *comm = patterned(call);
    switch (comm ? call->function->pattern : OMPI_PATTERN_NONE) {
    case OMPI_PATTERN_SAME:
    case OMPI_PATTERN_REDUCE_SCATTER:
        return ompi_side_amount(&call->receive, comm->rank);
    case OMPI_PATTERN_GATHER:
        if (comm->rank == call->root)
            return ompi_side_amount(&call->receive, rank);
        break;
    case OMPI_PATTERN_SCATTER:
        if (rank == call->root && call->receive.buffer != MPI_IN_PLACE)
            return ompi_side_amount(&call->receive, rank);
        break;
    case OMPI_PATTERN_ALLGATHER:
    case OMPI_PATTERN_ALLTOALL:
        return ompi_side_amount(&call->receive, rank);
    case OMPI_PATTERN_NONE:
        break;
    }
    return (ompi_amount){0};
}
