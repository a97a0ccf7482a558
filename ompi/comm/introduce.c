/* Tells the table of peers about the members of a new communicator. */
#include "ompi/comm/introduce.h"

#include "opal/param/param.h"
#include "opal/pmi/client.h"

static int64_t prefetch_limit;

static const opal_param params[] = {
    {"comm_prefetch_limit", OPAL_PARAM_INT, &prefetch_limit, "16", .min = 0, .max = INT32_MAX,
     .unit = "ranks", .level = 6,
     .help = "The largest group that may fetch its members' addresses before their first use, so "
             "as to need no progress thread; the same on all ranks"},
    {0}};
OPAL_CORE_PARAMS(params)

void ompi_generations_append(ompi_generations *list, ompi_generation_run run)
{
    if (list->count > 0 && list->runs[list->count - 1].generation == run.generation) {
        list->runs[list->count - 1].count += run.count;
        return;
    }
    if (list->count == list->capacity) {
        list->capacity = 2 * list->capacity + 1;
        list->runs = opal_resize(list->runs, list->capacity, sizeof run);
    }
    list->runs[list->count++] = run;
}

ompi_generations ompi_generations_of(const ompi_group *group)
{
    ompi_generations list = {0};
    if (!opal_any_rank_has_reopened()) {
        ompi_generations_append(&list, (ompi_generation_run){group->size, 1});
        return list;
    }
    for (int rank = 0; rank < group->size; rank++) {
        uint32_t generation = opal_generation_of((int)ompi_group_name(group, rank).rank);
        ompi_generations_append(&list, (ompi_generation_run){1, generation});
    }
    return list;
}

bool ompi_generations_have_reopened(const ompi_generation_run *runs, size_t count)
{
    return count > 1 || (count == 1 && runs[0].generation > 1);
}

bool ompi_generations_note(const ompi_group *group, const ompi_generation_run *runs, size_t count)
{
    uint64_t members = 0;
    for (size_t i = 0; i < count; i++)
        members += runs[i].count;
    if (members != (uint64_t)group->size)
        return false;
    int first = 0;
    for (size_t i = 0; i < count; first += (int)runs[i++].count) {
        for (int j = 0; runs[i].generation > 1 && j < (int)runs[i].count; j++) {
            opal_name name = ompi_group_name(group, first + j);
            if (name.job == opal_process.job && name.rank < (uint64_t)opal_process.size)
                opal_note_generation((int)name.rank, runs[i].generation);
        }
    }
    return true;
}

/* A look-up that outlasts its MPI call starts the progress thread, and so does having to answer
 * look-ups. A small group avoids both. With a network that thread runs anyway. */
void ompi_introduce(const ompi_group *ours, const ompi_group *theirs, bool reopened)
{
    if (ours->size > prefetch_limit)
        opal_peers_serve_endpoint();
    if (theirs->size <= prefetch_limit && (reopened || !opal_process.spans_hosts))
        ompi_group_await_endpoints(theirs);
}

/* With ranks placed in blocks, the first try finds a rank on the next host, and a different one for
 * each of ours. Other placements take a few more look-ups, but never the launcher's map. */
void ompi_watch_next_host(const ompi_group *group)
{
    /* Our own launcher watches every host, and can name the one that is lost. */
    if (opal_process.local_size == opal_process.size || opal_pmi_launcher.extended ||
        !ompi_group_in_job(group))
        return;
    int64_t first = (int64_t)group->rank + opal_process.local_size;
    for (int64_t offset = 0; offset < group->size; offset = 2 * offset + 1) {
        opal_peer *peer = ompi_group_peer(group, (int)((first + offset) % group->size));
        if (!opal_peer_await_endpoint(peer))
            return;
        if (!opal_peer_on_host(peer)) {
            opal_heartbeat_start(peer);
            return;
        }
    }
}
