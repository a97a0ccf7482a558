/* Gives a communicator a team of a coll component for device memory, proves it, and runs calls on
 * it. */
#include <stdlib.h>
#include <string.h>

#include "generated/coll.h"
#include "ompi/coll/coll.h"
#include "ompi/coll/device.h"
#include "ompi/core/failure.h"
#include "ompi/datatype/device.h"
#include "opal/framework/gpu.h"
#include "opal/registry/loader.h"
#include "opal/util/counter.h"
#include "opal/util/message.h"

struct coll_device_team {
    opal_coll_group group;
    ompi_comm *comm;
    const opal_component *component;
    void *own; /* the component's team; NULL once it has been destroyed */
    void *context;
    opal_list link;

    /* The proof's memory. A reset of the device ends the team unseen, and frees this too. */
    void *memory;
    opal_allocation allocation;
};

static opal_list teams = OPAL_LIST_INIT(teams);
static opal_counter *offloaded;

__attribute__((constructor)) static void make_counter(void)
{
    offloaded = opal_counter_named("gpu_coll_offloaded", OPAL_COUNTER_TOTAL,
                                   "Collectives on device memory that a component has run");
}

static const opal_coll_ops *ops_of(const coll_device_team *team)
{
    return team->component->ops;
}

/* Calls */

/* As in offload.c, nothing wakes us, and no single wait may count as blocked. */
static opal_coll_status await(coll_device_team *team, int64_t deadline)
{
    enum { NAP = 20000 };
    void *event;
    if (opal_accelerator->mark(team->context, &event))
        return opal_accelerator->finish(team->context) ? OPAL_COLL_FAILED : OPAL_COLL_DONE;
    opal_waiter waiter = {.nap = NAP};
    for (bool over = false;; opal_wait(&waiter)) {
        int code = opal_accelerator->poll(team->context, event, &over);
        bool has_failed = code || ops_of(team)->test(team->own) == OPAL_COLL_FAILED;
        if (over)
            return has_failed ? OPAL_COLL_FAILED : OPAL_COLL_DONE;
        if (has_failed || team->comm->revoked || opal_now() > deadline)
            break;
        if (waiter.since && opal_now() - waiter.since > OPAL_LONG_WAIT / 2)
            waiter = (opal_waiter){.nap = NAP};
    }
    ops_of(team)->destroy(team->own); /* which stops its kernels */
    team->own = NULL;
    opal_accelerator->await(team->context, event);
    return OPAL_COLL_FAILED;
}

static opal_coll_status run(coll_device_team *team, const opal_coll_call *call, int64_t deadline)
{
    if (opal_gpu->enter(team->context))
        return OPAL_COLL_FAILED;
    opal_coll_status status = ops_of(team)->start(team->own, call);
    opal_gpu->leave(team->context);
    return status == OPAL_COLL_PENDING ? await(team, deadline) : status;
}

static void *start_of(coll_data data)
{
    return data.type ? ompi_displace(data.buffer, data.type->true_lb) : NULL;
}

bool coll_device_offload(coll_device_team *team, const coll_offer *offer, int *error)
{
    opal_coll_call call = {.kind = offer->kind,
                           .send = start_of(offer->send),
                           .recv = start_of(offer->recv),
                           .count = offer->bytes,
                           .type = OPAL_COLL_UINT8,
                           .root = offer->root};
    if (offer->op && !coll_describe_reduction(offer, &call))
        return false;
    opal_coll_status status = run(team, &call, INT64_MAX);
    offloaded->value += status == OPAL_COLL_DONE;
    *error = status == OPAL_COLL_FAILED ? ompi_ft_check(team->comm) : MPI_SUCCESS;
    /* The library may still be sending for us, and freeing the team would abort that. */
    if (status == OPAL_COLL_DONE)
        *error = ompi_barrier(team->comm, OMPI_BLOCKING);
    if (status == OPAL_COLL_FAILED && !*error)
        *error = ompi_error(MPI_ERR_OTHER, "the collective failed in the component \"%s\"",
                            team->component->name);
    return status != OPAL_COLL_DECLINED;
}

/* Making a team */

static bool allgather(const opal_coll_group *group, const void *ours, void *all, size_t bytes)
{
    ompi_datatype *byte = ompi_type(MPI_BYTE);
    return !ompi_allgather(ours, (int64_t)bytes, byte, all, (int64_t)bytes, byte,
                           OPAL_CONTAINER(group, coll_device_team, group)->comm, OMPI_BLOCKING);
}

static bool has_own_gpu(coll_device_team *team)
{
    char address[32] = "";
    int code = opal_gpu->bus_address(team->context, address, sizeof address - 1);
    uint64_t ours = opal_hash(coll_hierarchy_of(team->comm->group)->host, address, strlen(address));
    uint64_t *all = opal_alloc(team->group.size, sizeof *all);
    bool is_alone = allgather(&team->group, &ours, all, sizeof ours) && !code;
    for (int rank = 0; rank < team->group.size; rank++)
        is_alone &= rank == team->group.rank || all[rank] != ours;
    free(all);
    return is_alone;
}

static bool find_component(coll_device_team *team)
{
    opal_registry_widen(OPAL_COLL);
    for (int i = 0; (team->component = opal_registry_component(OPAL_COLL, i)); i++)
        if (ops_of(team)->is_for_devices && ops_of(team)->accepts(&team->group))
            return true;
    return false;
}

enum { SAMPLES = 1000 };

static bool take_memory(coll_device_team *team)
{
    team->memory = opal_gpu_scratch_take(team->context, SAMPLES * sizeof(uint32_t));
    return team->memory && opal_accelerator->locate(team->memory, &team->allocation);
}

static bool create(coll_device_team *team)
{
    int code = opal_gpu->enter(team->context);
    team->own = ops_of(team)->create(&team->group);
    if (!code)
        opal_gpu->leave(team->context);
    return team->own && !code;
}

/* A sum to which each rank gives something else. */
static bool prove(coll_device_team *team)
{
    const int64_t patience = 60 * INT64_C(1000000000);
    uint32_t numbers[SAMPLES], size = team->group.size;
    for (uint32_t i = 0; i < SAMPLES; i++)
        numbers[i] = (i + 1) * (2 * team->group.rank + 1);
    ompi_datatype *byte = ompi_type(MPI_BYTE);
    ompi_scatter_bytes(numbers, team->memory, byte, 0, sizeof numbers);
    opal_coll_call call = {OPAL_COLL_ALLREDUCE, team->memory, team->memory, SAMPLES,
                           OPAL_COLL_UINT32,    OPAL_COLL_SUM};
    bool is_right = run(team, &call, opal_now() + patience) == OPAL_COLL_DONE;
    ompi_gather_bytes(numbers, team->memory, byte, 0, sizeof numbers);
    for (uint32_t i = 0; i < SAMPLES; i++)
        is_right &= numbers[i] == (i + 1) * size * size;
    return !ompi_device_error() && is_right;
}

/* Returns why there can be no team, or NULL. */
static const char *assemble(coll_device_team *team)
{
    ompi_comm *comm = team->comm;
    if (!coll_all_say(comm, has_own_gpu(team)))
        return "ranks share a GPU";
    if (!coll_all_say(comm, find_component(team) && take_memory(team)))
        return "not every rank can load NCCL or RCCL";
    if (!coll_all_say(comm, create(team)))
        return "it cannot make a communicator";
    if (!coll_all_say(comm, prove(team)))
        return "its trial allreduce fails or is wrong";
    return NULL;
}

coll_device_team *coll_device_team_new(ompi_comm *comm, void *context)
{
    coll_device_team *team = opal_alloc(1, sizeof *team);
    team->group = (opal_coll_group){.rank = comm->rank,
                                    .size = comm->size,
                                    .allgather = allgather,
                                    .gpu_vendor = *opal_gpu->vendor,
                                    .gpu_queue = opal_gpu->queue};
    team->comm = comm;
    team->context = context;
    opal_list_append(&teams, &team->link);
    const char *obstacle = assemble(team);
    if (comm->rank == 0 && obstacle)
        opal_gpu_report("passes over the collective library for %d GPU ranks: %s", comm->size,
                        obstacle);
    else if (comm->rank == 0)
        opal_gpu_report("uses the component \"%s\" for the collectives of %d GPU ranks",
                        team->component->name, comm->size);
    if (!obstacle)
        return team;
    coll_device_team_free(team);
    return NULL;
}

bool coll_device_team_serves(const coll_device_team *team, const void *context)
{
    return team->own && team->context == context && opal_allocation_is_alive(&team->allocation);
}

static void end(coll_device_team *team)
{
    if (team->memory && opal_allocation_is_alive(&team->allocation)) {
        if (team->own)
            ops_of(team)->destroy(team->own);
        opal_gpu_scratch_give(team->memory);
    }
    team->own = team->memory = NULL;
    opal_list_remove(&team->link);
}

void coll_device_team_free(coll_device_team *team)
{
    end(team);
    free(team);
}

void coll_device_teams_close(void)
{
    OPAL_LIST_EACH (team, &teams, coll_device_team, link)
        end(team);
}
