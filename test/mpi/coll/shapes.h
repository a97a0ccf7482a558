/* Communicators whose collectives see a seeded hierarchy, and the parameters that steer them. */
#ifndef TEST_COLL_SHAPES_H
#define TEST_COLL_SHAPES_H

#include <mpi.h>

#include "check.h"

static inline void set_parameter(const char *name, const void *value)
{
    int index, count;
    MPI_T_cvar_handle handle;
    CHECK_EQ(MPI_T_cvar_get_index(name, &index), MPI_SUCCESS);
    CHECK_EQ(MPI_T_cvar_handle_alloc(index, NULL, &handle, &count), MPI_SUCCESS);
    CHECK_EQ(MPI_T_cvar_write(handle, value), MPI_SUCCESS);
    MPI_T_cvar_handle_free(&handle);
}

typedef enum shape { ONE_HOST, ONE_EACH, BLOCKS, UNEVEN, DEALT, SHUFFLED, SHAPES } shape;

/* The ranks of MPI_COMM_WORLD in their order, on imagined hosts and caches. */
static inline MPI_Comm comm_of_shape(shape form, uint64_t *state)
{
    int rank, size;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int step = 2 + (int)random_below(state, size / 3 + 1), caches = (int)random_below(state, 3);
    char *text = allocate(size, 32), *end = text;
    for (int i = 0, host = 0; i < size; i++) {
        host = form == ONE_HOST   ? 0
               : form == ONE_EACH ? i
               : form == BLOCKS   ? i / step
               : form == UNEVEN   ? host + (random_below(state, step) == 0)
               : form == DEALT    ? i % step
                                  : (int)random_below(state, step);
        int cache = caches == 0 ? 0 : caches == 1 ? i / 3 : (int)random_below(state, 6);
        end += sprintf(end, "%s%d.%d.%d.%d", i ? "," : "", host, cache / 4, cache / 2, cache);
    }
    set_parameter("coll_placement", text);
    free(text);

    /* A hierarchy is found at the first collective of a new group. */
    MPI_Comm comm;
    MPI_Comm_split(MPI_COMM_WORLD, 0, rank, &comm);
    MPI_Barrier(comm);
    set_parameter("coll_placement", "");
    return comm;
}

#endif
