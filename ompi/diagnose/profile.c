/* Counts this rank's calls, their time and their data. */
#include "ompi/diagnose/profile.h"

#include <stdlib.h>
#include <string.h>

#include "ompi/core/comm.h"
#include "ompi/diagnose/observe.h"
#include "opal/framework/pm.h"

enum { MOST_TALLIES = 4096 }; /* after which new names of communicators are left out */

static ompi_profile profile;
static char *path;
static int64_t started, entered;
static int depth; /* calls in progress, in callbacks and other threads too */

void ompi_profile_start(const char *given)
{
    path = opal_process.rank == 0 ? ompi_profile_path(given) : NULL;
    profile.sent = opal_alloc(opal_process.size, sizeof *profile.sent);
    started = opal_now();
}

static ompi_tally *tally_of(const ompi_function *function, const char *name)
{
    uint64_t key = opal_hash((uintptr_t)function, name, strlen(name));
    ompi_tally *tally = opal_map_get(&profile.tallies, key);
    if (tally)
        return tally;
    if (*name && profile.tallies.count >= MOST_TALLIES)
        return tally_of(function, "");
    tally = opal_alloc(1, sizeof *tally);
    memcpy(tally->function, function->name, sizeof tally->function);
    snprintf(tally->communicator, sizeof tally->communicator, "%s", name);
    opal_map_put(&profile.tallies, key, tally);
    return tally;
}

void ompi_profile_begin(ompi_call *call)
{
    const ompi_comm *comm = ompi_call_comm(call);
    call->tally = tally_of(call->function, comm && comm->name ? comm->name : "");
    call->began = opal_now();
    if (depth++ == 0)
        entered = call->began;
}

void ompi_profile_end(ompi_call *call)
{
    int64_t now = opal_now();
    call->tally->count++;
    call->tally->nanoseconds += now - call->began;
    if (--depth == 0)
        profile.mpi_nanoseconds += now - entered;
}

static int size_class(int64_t bytes)
{
    return bytes ? 64 - __builtin_clzll(bytes) : 0;
}

static void count_traffic(const opal_peer *to, int64_t bytes)
{
    if (to->name.job != opal_process.job || to->name.rank >= (uint64_t)opal_process.size)
        return;
    profile.sent[to->name.rank].messages++;
    profile.sent[to->name.rank].bytes += bytes;
}

/* Returns the bytes that this rank contributes. Only data meant for one rank counts as traffic. */
static int64_t count_collective(const ompi_call *call, const ompi_comm *comm)
{
    ompi_pattern pattern = call->function->pattern;
    if (pattern == OMPI_PATTERN_SAME || pattern == OMPI_PATTERN_ALLGATHER)
        return ompi_amount_bytes(ompi_call_gives(call, comm->rank));
    int64_t total = 0;
    for (int rank = 0; rank < comm->size; rank++) {
        int64_t bytes = ompi_amount_bytes(ompi_call_gives(call, rank));
        if (bytes && rank != comm->rank && pattern != OMPI_PATTERN_REDUCE_SCATTER)
            count_traffic(ompi_comm_peer(comm, rank), bytes);
        total += bytes;
    }
    return total;
}

void ompi_profile_data(ompi_call *counted, const ompi_call *moving)
{
    if (!moving->send.type && !moving->function->pattern)
        return;
    const ompi_comm *comm = ompi_call_comm(moving);
    int64_t bytes = 0;
    if (ompi_call_is(moving, OMPI_CALL_SENDS | OMPI_CALL_PUTS)) {
        if (!comm || moving->dest == MPI_PROC_NULL)
            return;
        bytes = ompi_amount_bytes(ompi_side_amount(&moving->send, 0));
        profile.message_sizes[size_class(bytes)]++;
        count_traffic(ompi_comm_peer(comm, moving->dest), bytes);
    } else if (moving->function->pattern && comm && !comm->remote) {
        bytes = count_collective(moving, comm);
        profile.collective_sizes[size_class(bytes)]++;
    } else if (comm && moving->scope->kind != OMPI_COMM) {
        bytes = ompi_amount_bytes(ompi_side_amount(&moving->send, 0));
    }
    counted->tally->bytes += bytes;
}

void ompi_profile_finish(ompi_comm *everyone)
{
    profile.nanoseconds = opal_now() - started;
    ompi_profile_write(&profile, path, everyone);
    opal_map_destroy(&profile.tallies, free);
    free(profile.sent);
    free(path);
}
