/* A user's operator may assign whole structs, of which its datatype describes only a part. */
/* test: ranks=2,5 */
#include <mpi.h>
#include <stdbool.h>

#include "check.h"

#define WORLD MPI_COMM_WORLD
enum { KINDS = 6, LONG_KEY = 1500 };

/* A struct with `keys` ints between two stretches that are not sent. */
typedef struct layout {
    int before, keys, after; /* in ints */
    int origin;              /* where in it a buffer's address points */
    bool resized;
} layout;

static int rank, size;
static layout shape;

static size_t length(void)
{
    return shape.before + shape.keys + shape.after;
}

static void keep_least(void *in, void *inout, int *count, MPI_Datatype *type)
{
    int *from = (int *)in - shape.origin, *to = (int *)inout - shape.origin;
    for (int i = 0; i < *count; i++, from += length(), to += length())
        if (from[shape.before] <= to[shape.before])
            memcpy(to, from, length() * sizeof *to);
}

static MPI_Datatype describe(void)
{
    MPI_Datatype keys, whole;
    MPI_Type_create_indexed_block(1, shape.keys, (int[]){shape.before - shape.origin}, MPI_INT,
                                  &keys);
    if (shape.resized)
        MPI_Type_create_resized(keys, -shape.origin * (MPI_Aint)sizeof(int), length() * sizeof(int),
                                &whole);
    else
        MPI_Type_dup(keys, &whole);
    MPI_Type_free(&keys);
    MPI_Type_commit(&whole);
    return whole;
}

/* Item i has the key (rank + i) % size. This is the least among the first so many ranks. */
static int least_key(int item, int ranks)
{
    return item % size + ranks > size ? 0 : item % size;
}

#define CALL(Name, name, ...)                                                                      \
    (form == 0   ? MPI_##Name(__VA_ARGS__)                                                         \
     : form == 1 ? MPI_I##name(__VA_ARGS__, &request)                                              \
                 : MPI_##Name##_init(__VA_ARGS__, MPI_INFO_NULL, &request))

static void reduction_is_right(int kind, int form, int count, MPI_Datatype type, MPI_Op op)
{
    int items = kind == 4 ? count * size : count, first = 0, ranks = size;
    int *operands = allocate(items * length(), sizeof(int));
    int *results = allocate(items * length(), sizeof(int));
    for (int i = 0; i < items; i++)
        operands[i * length() + shape.before] = results[i * length() + shape.before] =
            (rank + i) % size;
    int *in = operands + shape.origin, *out = results + shape.origin;
    MPI_Request request = MPI_REQUEST_NULL;
    switch (kind) {
    case 0:
        CALL(Reduce, reduce, in, out, count, type, op, size / 2, WORLD);
        ranks = rank == size / 2 ? size : 0;
        break;
    case 1:
        CALL(Allreduce, allreduce, in, out, count, type, op, WORLD);
        break;
    case 2:
        CALL(Scan, scan, in, out, count, type, op, WORLD);
        ranks = rank + 1;
        break;
    case 3:
        CALL(Exscan, exscan, in, out, count, type, op, WORLD);
        ranks = rank;
        break;
    case 4:
        CALL(Reduce_scatter_block, reduce_scatter_block, in, out, count, type, op, WORLD);
        first = rank * count;
        break;
    default:
        CALL(Allreduce, allreduce, MPI_IN_PLACE, out, count, type, op, WORLD);
    }
    if (form == 2)
        MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (form == 2)
        MPI_Request_free(&request);
    for (int i = 0; ranks > 0 && i < count; i++)
        CHECK_EQ(results[i * length() + shape.before], least_key(first + i, ranks));
    free(operands);
    free(results);
}

int main(int argc, char **argv)
{
    /* The padding is large enough to ruin the heap, so that no sanitizer is needed. */
    const layout layouts[] = {
        {.keys = 1, .after = 3, .resized = true},
        {.keys = 3, .after = 20000, .resized = true},
        {.before = 20000, .keys = 3, .resized = true},
        {.before = 9000, .keys = 1, .after = 9000, .origin = 9000, .resized = true},
        {.before = 5000, .keys = LONG_KEY, .after = 5000, .origin = 100, .resized = true},
        {.before = 20000, .keys = 2},
    };
    MPI_Op op;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    MPI_Op_create(keep_least, true, &op);
    for (int i = 0; i < LENGTH(layouts); i++) {
        shape = layouts[i];
        MPI_Datatype type = describe();
        for (int kind = 0; kind < KINDS; kind++) {
            if (kind == 4 && !shape.resized) /* only one such struct can be described */
                continue;
            for (int form = 0; form < 3; form++) {
                reduction_is_right(kind, form, 1, type, op);
                if (shape.resized)
                    reduction_is_right(kind, form, 7, type, op);
            }
        }
        MPI_Type_free(&type);
    }
    MPI_Op_free(&op);
    return MPI_Finalize();
}
