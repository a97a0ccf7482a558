/* The buffers of a collective, and the checks on its arguments. Private to ompi/coll. */
#ifndef OMPI_COLL_DATA_H
#define OMPI_COLL_DATA_H

#include "ompi/core/comm.h"
#include "ompi/core/error.h"
#include "ompi/datatype/datatype.h"

/* A typed buffer. One that came from a const argument is only read. */
typedef struct coll_data {
    const void *buffer;
    int64_t count;
    ompi_datatype *type;
} coll_data;

static inline int64_t coll_bytes(coll_data data)
{
    /* NOLINTNEXTLINE(*.NullDereference): looking up a predefined type cannot fail */
    return data.count * data.type->size;
}

static inline coll_data coll_slice(coll_data data, int64_t first, int64_t count)
{
    /* NOLINTNEXTLINE(*.NullDereference): arguments are checked before they are sliced */
    return (coll_data){ompi_displace(data.buffer, first * data.type->extent), count, data.type};
}

static inline coll_data coll_raw(const void *buffer, int64_t bytes)
{
    return (coll_data){buffer, bytes, ompi_type(MPI_BYTE)};
}

/* See ompi_plain_bytes(). */
static inline void *coll_plain(coll_data data)
{
    return ompi_plain_bytes(data.buffer, data.count, data.type);
}

typedef enum coll_layout {
    COLL_SAME,     /* every block is `base` */
    COLL_EQUAL,    /* blocks like `base`, one after another */
    COLL_VARIED,   /* `counts`, and `displs` in extents */
    COLL_TYPED,    /* `counts`, `displs` in bytes, and `types` */
    COLL_RESOLVED, /* `list`; never a user's argument */
} coll_layout;

/* A buffer with one block for each process. It points to the caller's arrays. */
typedef struct coll_blocks {
    coll_layout layout;
    coll_data base;
    ompi_numbers counts, displs;
    const MPI_Datatype *types;
    const coll_data *list;
} coll_blocks;

/* These yield pointers that last until the end of the enclosing block. */
#define COLL_SAME_BLOCKS(buffer, count, type)                                                      \
    (&(coll_blocks){.layout = COLL_SAME, .base = {buffer, count, type}})
#define COLL_EQUAL_BLOCKS(buffer, count, type)                                                     \
    (&(coll_blocks){.layout = COLL_EQUAL, .base = {buffer, count, type}})
#define COLL_VARIED_BLOCKS(buffer, counts, displs, type)                                           \
    (&(coll_blocks){COLL_VARIED, {buffer, 0, type}, counts, displs, NULL})
#define COLL_TYPED_BLOCKS(buffer, counts, displs, types)                                           \
    (&(coll_blocks){COLL_TYPED, {buffer, 0, NULL}, counts, displs, types})

coll_data coll_listed_block(const coll_blocks *blocks, int index);

static inline coll_data coll_block(const coll_blocks *blocks, int index)
{
    if (blocks->layout == COLL_EQUAL)
        return coll_slice(blocks->base, index * blocks->base.count, blocks->base.count);
    return blocks->layout == COLL_SAME ? blocks->base : coll_listed_block(blocks, index);
}

/* A buffer cut into adjacent parts, so that any run of them is one message. */
typedef struct coll_row {
    coll_data whole;
    int64_t each;          /* the items in a part, until they run out, */
    const int64_t *starts; /* or if not NULL, where each part starts and the last one ends */
} coll_row;

coll_data coll_span(const coll_row *row, int first, int count);

/* The row of `count` blocks like this one. */
static inline coll_row coll_row_of(coll_data block, int count)
{
    return (coll_row){coll_slice(block, 0, block.count * count), block.count, NULL};
}

/* What the standard calls a buffer's arguments, for messages. */
typedef struct coll_names {
    const char *buffer, *count, *type;
} coll_names;

extern const coll_names coll_send_names, coll_recv_names;

OPAL_COLD int coll_bad_data(coll_data data, const coll_names *names);

static inline int coll_check_data(coll_data data, const coll_names *names)
{
    int64_t bytes;
    if (OPAL_LIKELY(data.count >= 0 && data.type && data.type->committed &&
                    !__builtin_mul_overflow(data.count, data.type->size, &bytes) &&
                    ompi_is_buffer(data.buffer, data.count, data.type)))
        return MPI_SUCCESS;
    return coll_bad_data(data, names);
}

int coll_check_blocks(const coll_blocks *blocks, int count, const coll_names *names);
int coll_check_root(const ompi_comm *comm, int root);

static inline int coll_check_apart(coll_data send, coll_data recv)
{
    if (OPAL_LIKELY(send.buffer != recv.buffer) || send.type != recv.type || !coll_bytes(send) ||
        !coll_bytes(recv))
        return MPI_SUCCESS;
    return ompi_error(MPI_ERR_BUFFER, "sendbuf and recvbuf overlap; use MPI_IN_PLACE");
}

static inline int coll_truncated(void)
{
    return ompi_error(MPI_ERR_TRUNCATE, "a rank sent more data than another has room for");
}

static inline bool coll_in_place(const ompi_comm *comm, const void *buffer)
{
    return buffer == MPI_IN_PLACE && !comm->remote;
}

static inline bool coll_is_root(const ompi_comm *comm, int root)
{
    return root == (comm->remote ? MPI_ROOT : comm->rank);
}

/* Whether we send to or receive from the root, which excludes MPI_ROOT and MPI_PROC_NULL. */
static inline bool coll_is_served(int root)
{
    return root >= 0;
}

#endif
