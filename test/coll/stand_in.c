/* A component of the coll framework that serves barriers and sums of ints, on pairs of ranks,
 * through a file in the working folder. It opens on no rank that $REFUSING names. */
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "opal/framework/coll.h"
#include "opal/util/process.h"

enum { MOST = 64 };

typedef struct side {
    atomic_int calls;
    int values[2][MOST];
} side;

typedef struct team {
    side *sides;
    int rank, calls;
    opal_coll_call call;
} team;

static bool accepts(const opal_coll_group *group)
{
    return group->size == 2;
}

static void *create(const opal_coll_group *group)
{
    uint64_t own = opal_random(), keys[2];
    if (!group->allgather(group, &own, keys, sizeof own))
        return NULL;
    char name[32];
    snprintf(name, sizeof name, "team-%llx", (unsigned long long)keys[0]);
    int fd = open(name, O_RDWR | O_CREAT, 0600);
    if (fd < 0 || ftruncate(fd, 2 * sizeof(side)) != 0)
        abort();
    team *made = opal_alloc(1, sizeof *made);
    made->sides = mmap(NULL, 2 * sizeof(side), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    made->rank = group->rank;
    close(fd);
    return made;
}

static void destroy(void *state)
{
    munmap(((team *)state)->sides, 2 * sizeof(side));
    free(state);
}

static opal_coll_status start(void *state, const opal_coll_call *call)
{
    team *own = state;
    bool is_sum = call->kind == OPAL_COLL_ALLREDUCE && call->op == OPAL_COLL_SUM &&
                  call->type == OPAL_COLL_INT32 && call->count <= MOST;
    if (!is_sum && call->kind != OPAL_COLL_BARRIER)
        return OPAL_COLL_DECLINED;
    own->call = *call;
    own->calls++;
    for (int i = 0; i < call->count; i++)
        own->sides[own->rank].values[own->calls % 2][i] = ((const int *)call->send)[i];
    own->sides[own->rank].calls = own->calls;
    return OPAL_COLL_PENDING;
}

static opal_coll_status test(void *state)
{
    team *own = state;
    if (own->sides[!own->rank].calls < own->calls)
        return OPAL_COLL_PENDING;
    for (int i = 0; i < own->call.count; i++)
        ((int *)own->call.recv)[i] =
            own->sides[0].values[own->calls % 2][i] + own->sides[1].values[own->calls % 2][i];
    return OPAL_COLL_DONE;
}

static opal_verdict probe(void)
{
    const char *refusing = getenv("REFUSING");
    return refusing && strtol(refusing, NULL, 10) == opal_process.rank ? opal_unavailable("told to")
                                                                       : opal_available();
}

static const opal_coll_ops ops = {
    .accepts = accepts, .create = create, .destroy = destroy, .start = start, .test = test};

OPAL_COMPONENT(coll, pairs, .help = "A stand-in", .priority = 90, .probe = probe, .ops = &ops);
