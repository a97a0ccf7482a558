/* The buffers of a collective, and the checks on its arguments. */
#include "ompi/coll/data.h"

const coll_names coll_send_names = {"sendbuf", "sendcount", "sendtype"};
const coll_names coll_recv_names = {"recvbuf", "recvcount", "recvtype"};

coll_data coll_listed_block(const coll_blocks *blocks, int index)
{
    if (blocks->layout == COLL_RESOLVED)
        return blocks->list[index];
    int64_t count = ompi_number(blocks->counts, index);
    int64_t displacement = ompi_number(blocks->displs, index);
    if (blocks->layout == COLL_VARIED)
        return coll_slice(blocks->base, displacement, count);
    /* Programs leave the type of an empty block unset. */
    ompi_datatype *type = ompi_lookup_loose(count ? blocks->types[index] : MPI_BYTE, OMPI_DATATYPE);
    return (coll_data){ompi_displace(blocks->base.buffer, displacement), count, type};
}

static int64_t start_of(const coll_row *row, int part)
{
    return row->starts ? row->starts[part] : OPAL_MIN(part * row->each, row->whole.count);
}

coll_data coll_span(const coll_row *row, int first, int count)
{
    int64_t start = start_of(row, first);
    return coll_slice(row->whole, start, start_of(row, first + count) - start);
}

static int too_large(const coll_names *names)
{
    return ompi_error(MPI_ERR_COUNT, "%s is too large: the size overflows 64 bits", names->count);
}

int coll_bad_data(coll_data data, const coll_names *names)
{
    if (data.count < 0)
        return ompi_bad_count(names->count, data.count);
    if (!data.type)
        return ompi_no_object(names->type, OMPI_DATATYPE);
    if (!data.type->committed)
        return ompi_uncommitted(names->type);
    if (data.buffer == MPI_IN_PLACE)
        return ompi_error(MPI_ERR_BUFFER, "%s may not be MPI_IN_PLACE here", names->buffer);
    if (!ompi_is_buffer(data.buffer, data.count, data.type))
        return ompi_bad_buffer(names->buffer);
    return too_large(names);
}

static int check_arrays(const coll_blocks *blocks, const coll_names *names)
{
    const char *missing = NULL;
    if (!blocks->counts.items)
        missing = "counts";
    else if (!blocks->displs.items)
        missing = "displacements";
    else if (blocks->layout == COLL_TYPED && !blocks->types)
        missing = "datatypes";
    if (!missing)
        return MPI_SUCCESS;
    return ompi_error(MPI_ERR_ARG, "the array of %s for %s is NULL", missing, names->buffer);
}

static int check_listed(const coll_blocks *blocks, int count, const coll_names *names)
{
    int error = check_arrays(blocks, names);
    int64_t total = 0;
    for (int i = 0; i < count && !error; i++) {
        coll_data block = coll_listed_block(blocks, i);
        /* A displacement can make an address of MPI_BOTTOM, but not of MPI_IN_PLACE. */
        if (blocks->base.buffer == MPI_IN_PLACE)
            block.buffer = MPI_IN_PLACE;
        error = coll_check_data(block, names);
        if (!error && __builtin_add_overflow(total, coll_bytes(block), &total))
            error = too_large(names);
    }
    return error;
}

int coll_check_blocks(const coll_blocks *blocks, int count, const coll_names *names)
{
    int error = blocks->layout == COLL_TYPED ? MPI_SUCCESS : coll_check_data(blocks->base, names);
    if (error || !count)
        return error;
    if (blocks->layout >= COLL_VARIED)
        return check_listed(blocks, count, names);
    int64_t total;
    if (__builtin_mul_overflow(OPAL_MAX(blocks->base.count, coll_bytes(blocks->base)), count,
                               &total))
        return too_large(names);
    return MPI_SUCCESS;
}

int coll_check_root(const ompi_comm *comm, int root)
{
    if ((unsigned)root < (unsigned)comm->peer_count)
        return MPI_SUCCESS;
    if (comm->remote && (root == MPI_ROOT || root == MPI_PROC_NULL))
        return MPI_SUCCESS;
    return ompi_error(MPI_ERR_ROOT, "root is %d, and the %s has %d ranks", root,
                      comm->remote ? "remote group" : "communicator", comm->peer_count);
}
