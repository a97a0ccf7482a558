/* The standard ABI's dialect, and the queries that other front ends need. */
#include "ompi/core/front.h"

#include <string.h>

#include "ompi/core/comm.h"
#include "ompi/core/topology.h"
#include "opal/progress/lock.h"

const char *sonde_abi_name = "standard";
int sonde_abi_spawn_error = MPI_ERR_SPAWN;

static void store_handle(void *place, ompi_kind kind, const void *handle)
{
    memcpy(place, &handle, sizeof handle);
}

static int same_error(int code)
{
    return code;
}

const sonde_dialect ompi_standard_dialect = {store_handle, same_error, same_error};

static int count_in(const ompi_comm *comm, sonde_counted what)
{
    if (what == SONDE_PEERS)
        return comm->peer_count;
    if (what == SONDE_LOWER_RANKS)
        return comm->rank;
    if (!comm->topology)
        return 0;
    return what == SONDE_SOURCES ? comm->topology->source_count : comm->topology->destination_count;
}

int sonde_comm_count(const void *comm, sonde_counted what)
{
    opal_lock();
    const ompi_comm *found = ompi_lookup(comm, OMPI_COMM);
    int count = found ? count_in(found, what) : 0;
    opal_unlock();
    return count;
}
