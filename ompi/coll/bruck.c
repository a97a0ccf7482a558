/* Routes the bundles of an all-to-all, by Bruck's algorithm with a high radix: a block makes one
 * hop for each digit of the distance that it has to go.
 *
 * That is done between hosts, and within each host. Before a hop to another host, a block goes to
 * the rank whose lane carries that hop. After the last, it goes to its receiver. */
#include "ompi/coll/exchange.h"

enum { MOST_PEERS = 16 }; /* of a rank in a stage, on average */

typedef struct digits {
    int radix, count;
} digits;

typedef struct bruck {
    const coll_hierarchy *hierarchy;
    digits local, remote;

    /* Of the latest stage. */
    int position;     /* ours */
    bool is_remote;   /* it hops between hosts */
    bool is_final;    /* it comes after all those that do */
    int local_unit;   /* the value of the digit that it works on, */
    int remote_unit;  /* and that of the next hop between hosts, */
    int remote_radix; /* which has so many values, */
    int ways;         /* each on so many lanes */
    int *hops;        /* by digit and way, for those that we carry */
} bruck;

static int64_t power(int base, int exponent)
{
    return exponent ? base * power(base, exponent - 1) : 1;
}

/* The fewest digits of up to `most` values that can count to `size`, with the least radix. */
static digits digits_for(int size, int most)
{
    digits found = {.radix = OPAL_MIN(size, most)};
    while (power(most, found.count) < size)
        found.count++;
    while (found.count > 1 && power(found.radix - 1, found.count) >= size)
        found.radix--;
    return found;
}

/* Opposite distances share a lane, so that a connection carries data both ways, and with them the
 * acknowledgements. */
static int64_t lane_of(const bruck *plan, int digit, int way)
{
    return (int64_t)(OPAL_MIN(digit, plan->remote_radix - digit) - 1) * plan->ways + way;
}

static int round_up(int distance, int size)
{
    return distance < 0 ? distance + size : distance;
}

static int route(const void *state, coll_place destination)
{
    const bruck *plan = state;
    const coll_hierarchy *hierarchy = plan->hierarchy;
    int distance = round_up(destination.host - hierarchy->host, hierarchy->hosts->count);
    int64_t lane = destination.lane;
    if (!plan->is_final) {
        int digit = distance / plan->remote_unit % plan->remote.radix;
        int way = destination.lane % plan->ways;
        if (digit == 0)
            return COLL_STAYS;
        if (plan->is_remote)
            return plan->hops[digit * plan->ways + way];
        lane = lane_of(plan, digit, way);
    }
    int places =
        round_up(coll_lane_position(hierarchy, lane) - plan->position, hierarchy->local_size);
    return places / plan->local_unit % plan->local.radix - 1;
}

static bool allocate_peers(coll_schedule *schedule, int most, coll_stage *stage)
{
    int *ranks = coll_allocate(schedule, 2 * sizeof *ranks * most);
    *stage = (coll_stage){.out = ranks, .in = ranks ? ranks + most : NULL};
    return ranks;
}

static void add_peers(coll_stage *stage, const coll_team *team, int distance)
{
    stage->out[stage->out_count++] = coll_member_rank(team, coll_ahead(team, distance));
    stage->in[stage->in_count++] = coll_member_rank(team, coll_ahead(team, -distance));
}

static bool describe_local(coll_schedule *schedule, const bruck *plan, coll_stage *stage)
{
    coll_team host = coll_on_host(schedule);
    if (!allocate_peers(schedule, plan->local.radix, stage))
        return false;
    for (int digit = 1; digit < plan->local.radix && digit * plan->local_unit < host.size; digit++)
        add_peers(stage, &host, digit * plan->local_unit);
    return true;
}

static bool describe_remote(coll_schedule *schedule, bruck *plan, coll_stage *stage)
{
    int count = plan->remote_radix * plan->ways;
    plan->hops = coll_allocate(schedule, count * sizeof *plan->hops);
    if (!plan->hops || !allocate_peers(schedule, count, stage))
        return false;
    for (int i = plan->ways; i < count; i++) {
        coll_team hosts = coll_among_hosts(schedule, lane_of(plan, i / plan->ways, i % plan->ways));
        bool is_ours = coll_lane_position(plan->hierarchy, hosts.lane) == plan->position;
        plan->hops[i] = is_ours ? stage->out_count : COLL_STAYS;
        if (is_ours)
            add_peers(stage, &hosts, i / plan->ways * plan->remote_unit);
    }
    return true;
}

static bool describe(coll_schedule *schedule, void *state, int index, coll_stage *stage)
{
    bruck *plan = state;
    const opal_hostmap *hosts = plan->hierarchy->hosts;
    int remote_digit = index / (plan->local.count + 1), step = index % (plan->local.count + 1);
    plan->is_remote = step == plan->local.count;
    plan->is_final = remote_digit == plan->remote.count;
    if (plan->is_final && plan->is_remote)
        return false;
    if (!plan->is_final) {
        plan->remote_unit = (int)power(plan->remote.radix, remote_digit);
        plan->remote_radix =
            OPAL_MIN(plan->remote.radix, (hosts->count - 1) / plan->remote_unit + 1);
        /* Between a few large hosts, one lane for each distance would leave most ranks idle. */
        int idle = hosts->most / (plan->remote_radix / 2);
        plan->ways = OPAL_MAX(OPAL_MIN(idle, hosts->most / MOST_PEERS), 1);
    }
    if (plan->is_remote)
        return describe_remote(schedule, plan, stage);
    plan->local_unit = (int)power(plan->local.radix, step);
    return describe_local(schedule, plan, stage);
}

void coll_exchange_by_bruck(coll_schedule *schedule, const coll_exchange *exchange, int64_t limit)
{
    static const coll_router router = {describe, route};
    const opal_hostmap *hosts = schedule->hierarchy->hosts;
    int mean = OPAL_MIN(hosts->size / hosts->count, UINT16_MAX);
    bruck plan = {.hierarchy = schedule->hierarchy,
                  .local = digits_for(schedule->hierarchy->local_size, MOST_PEERS),
                  .remote = digits_for(hosts->count, MOST_PEERS * mean),
                  .position = coll_on_host(schedule).self};
    coll_exchange_in_bundles(schedule, exchange, limit, &router, &plan, sizeof plan);
}
