/* Counts what the collectives' schedules would do on machines that are not at hand. It plans them
 * for every rank with the library's own code, and sends nothing. schedules.py builds and runs it.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "ompi/coll/exchange.h"
#include "ompi/coll/mailbox.h"
#include "ompi/coll/reduction.h"

enum { LINE = 64, NODE = 192, HOSTS = 1000, PER_HOST = 100, LONG = 4 * OPAL_MIB };

typedef enum call { BARRIER, BCAST, ALLREDUCE, ALLTOALL } call;
static const char *const names[] = {"barrier", "broadcast", "allreduce", "all-to-all"};

/* The messages of each rank, in order. A receive's depth is that of the send that has reached it.
 */
typedef struct event {
    int peer;
    short depth;
    bool is_send, waits; /* for all the events before it */
} event;

typedef struct trace {
    event *events;
    int count, next, settled, depth;
} trace;

static struct {
    const opal_hostmap *hosts;
    trace *traces;
    int64_t lines[COLL_LEVELS];
    int sharers;               /* of one line */
    int64_t *messages, *bytes; /* that enter each host, and then that leave it */
} tally;

/* As hwloc numbers "pack:2 numa:4 l3:3 core:8 pu:1", with a rank on each core. */
static coll_locality locality_of(int rank)
{
    return (coll_locality)(rank / 96) << 2 * COLL_LOCALITY_BITS |
           (coll_locality)(rank / 24) << COLL_LOCALITY_BITS | rank / 8;
}

static void add_event(int rank, int peer, bool is_send, bool waits)
{
    trace *own = &tally.traces[rank];
    if (own->count % 16 == 0)
        own->events = opal_resize(own->events, own->count + 16, sizeof(event));
    own->events[own->count++] = (event){peer, -1, is_send, waits};
}

static void count_lines(int from, int to, int64_t lines)
{
    tally.lines[from / 96 != to / 96   ? COLL_PACKAGE
                : from / 24 != to / 24 ? COLL_NUMA
                : from / 8 != to / 8   ? COLL_CACHE
                                       : COLL_CORE] += lines;
}

/* A message takes its flag's line, which has room for a few bytes, and otherwise more lines. */
static void count_send(int from, int to, int64_t bytes)
{
    int source = opal_hostmap_host(tally.hosts, from), target = opal_hostmap_host(tally.hosts, to);
    if (tally.hosts->count == 1)
        count_lines(from, to, 1 + (bytes > COLL_CELL_BYTES ? (bytes + LINE - 1) / LINE : 0));
    if (source == target)
        return;
    int ends[] = {target, tally.hosts->count + source};
    for (int i = 0; i < 2; i++) {
        tally.messages[ends[i]]++;
        tally.bytes[ends[i]] += bytes;
    }
}

static void record(const coll_schedule *schedule, bool is_traced)
{
    int after = -1, readers = 0;
    const void *sent = NULL;
    for (const coll_step *step = schedule->steps; step < schedule->steps + schedule->count;
         step++) {
        if (step->action != COLL_SEND && step->action != COLL_RECV)
            continue;
        const coll_message *message = &step->message;
        if (is_traced)
            add_event(schedule->rank, message->peer, step->action == COLL_SEND,
                      step->after != after);
        after = step->after;
        if (step->action == COLL_RECV)
            continue;
        /* A list's length is known only as it is sent. On the node, those of a double fit a line.
         */
        int64_t bytes = step->is_list ? LINE : coll_bytes(message->data);
        count_send(schedule->rank, message->peer, bytes);
        readers = message->data.buffer == sent && bytes > COLL_SLOT_BYTES ? readers + 1 : 1;
        sent = message->data.buffer;
        tally.sharers = OPAL_MAX(tally.sharers, readers + 1);
    }
}

/* The most messages that must follow one another. */
static int longest_chain(int size)
{
    int longest = 0;
    for (bool moved = true; moved;) {
        moved = false;
        for (int rank = 0; rank < size; rank++) {
            trace *own = &tally.traces[rank];
            for (; own->next < own->count; own->next++, moved = true) {
                const event *next = &own->events[own->next];
                for (; next->waits && own->settled < own->next; own->settled++) {
                    const event *earlier = &own->events[own->settled];
                    if (!earlier->is_send && earlier->depth < 0)
                        break;
                    own->depth = OPAL_MAX(own->depth, earlier->depth);
                }
                if (next->waits && own->settled < own->next)
                    break;
                if (!next->is_send)
                    continue;
                event *match = tally.traces[next->peer].events;
                while (match->is_send || match->peer != rank || match->depth >= 0)
                    match++;
                match->depth = (short)(own->depth + 1);
                longest = OPAL_MAX(longest, match->depth);
            }
        }
    }
    return longest;
}

/* Planning */

typedef struct member {
    ompi_group group;
    ompi_comm comm;
    coll_schedule *schedule, *segment;
} member;

static void join(member *self, int rank)
{
    coll_locality localities[NODE];
    for (int i = 0; i < NODE; i++)
        localities[i] = locality_of(i);
    *self = (member){.comm = {.object.references = 1, .rank = rank, .size = tally.hosts->size}};
    self->comm.peer_count = self->comm.size;
    self->comm.group = &self->group;
    self->group.hierarchy = coll_hierarchy_new(tally.hosts, rank, localities);
}

static void plan(member *self, call which, int64_t bytes)
{
    static double in[LONG / 8], out[LONG / 8];
    coll_data send = {in, bytes / 8, ompi_type(MPI_DOUBLE)}, recv = {out, send.count, send.type};
    ompi_op *sum = ompi_operator(MPI_SUM);
    coll_schedule *schedule = self->schedule =
        coll_begin(NULL, &self->comm, COLL_BARRIER, which == ALLREDUCE ? sum : NULL, OMPI_BLOCKING);
    if (which == BARRIER) {
        coll_plan_barrier(schedule);
    } else if (which == BCAST) {
        coll_plan_bcast(schedule, send, 0);
    } else if (which == ALLREDUCE) {
        coll_plan_allreduce(schedule, send, recv, coll_order_for(sum, send.type, bytes));
    } else { /* the cluster's 10^10 blocks are left out, which changes no bundle's route */
        int peer = tally.hosts->count == 1 ? COLL_EVERYBODY : COLL_NOBODY;
        coll_exchange exchange = {.send = {{COLL_EQUAL, send}, peer}, .recv.peer = COLL_NOBODY};
        coll_choice choice = coll_choose(schedule, (coll_facts){COLL_ALLTOALL, bytes});
        coll_exchange_by_bruck(schedule, &exchange, choice.limit);
    }
}

/* The next stage's bundles depend on those that have come. */
static void pass_bundles(member *all, int count)
{
    for (int rank = 0; rank < count; rank++) {
        const coll_schedule *own = all[rank].segment;
        for (const coll_step *recv = own->steps; recv < own->steps + own->count; recv++) {
            if (recv->action != COLL_RECV)
                continue;
            const coll_step *send = all[recv->message.peer].segment->steps;
            while (send->action != COLL_SEND || send->message.peer != rank)
                send++;
            memcpy((void *)recv->message.data.buffer, send->message.data.buffer,
                   coll_bytes(send->message.data));
        }
    }
}

/* Segments overlap, so the chain is that of the first. Stages follow one another. */
static void unroll(member *all, int count, int place)
{
    bool more = true, are_stages = all->schedule->steps[place].pipeline->keeps_scratch;
    for (member *self = all; self < all + count; self++)
        self->segment = coll_segment_new(self->schedule, &self->schedule->steps[place], 0);
    for (int64_t index = 0; more; index++) {
        for (member *self = all; self < all + count; self++) {
            const coll_pipeline *pipeline = self->schedule->steps[place].pipeline;
            coll_segment_clear(self->segment, are_stages);
            more = pipeline->plan(self->segment, pipeline->state, index);
            record(self->segment, are_stages || index == 0);
        }
        if (are_stages && count > 1)
            pass_bundles(all, count);
    }
    for (member *self = all; self < all + count; self++)
        coll_discard(self->segment);
}

static void leave(member *self)
{
    free(self->group.hierarchy->positions);
    free(self->group.hierarchy->locals);
    free(self->group.hierarchy);
}

static void count_schedules(call which, int64_t bytes)
{
    static member all[NODE];
    int together = tally.hosts->count == 1 ? NODE : 1;
    for (int first = 0; first < tally.hosts->size; first += together) {
        for (int i = 0; i < together; i++) {
            join(&all[i], first + i);
            plan(&all[i], which, bytes);
            record(all[i].schedule, true);
        }
        for (int place = 0; place < all->schedule->count; place++)
            if (all->schedule->steps[place].action == COLL_PIPELINE)
                unroll(all, together, place);
        for (int i = 0; i < together; i++) {
            coll_discard(all[i].schedule);
            leave(&all[i]);
        }
    }
}

/* A model of release 0.1.0 on the node, which knew no caches. Its broadcast was a binomial tree.
 * The other calls had a combining tree of eight leaves, whose result all ranks read from one line,
 * and in an all-to-all each rank then read a line of every other's. */

static void model_message(int from, int to)
{
    add_event(from, to, true, true);
    add_event(to, from, false, false);
    count_lines(from, to, 1);
}

static void model_bcast(int first, int count)
{
    if (count == 1)
        return;
    model_message(first, first + count / 2);
    model_bcast(first, count / 2);
    model_bcast(first + count / 2, count - count / 2);
}

static void count_release(call which)
{
    tally.sharers = which == BCAST ? 2 : NODE;
    if (which == BCAST) {
        model_bcast(0, NODE);
        return;
    }
    coll_leaves leaves = coll_leaves_of(NODE);
    for (int rank = 0; rank < NODE; rank++)
        if (rank != coll_first_rank(leaves, coll_leaf_of(leaves, rank) & -8))
            model_message(rank, coll_first_rank(leaves, coll_leaf_of(leaves, rank) & -8));
    for (int part = 8; part < leaves.count; part *= 8)
        for (int leaf = 0; leaf < leaves.count; leaf += part)
            if (leaf % (8 * part))
                model_message(coll_first_rank(leaves, leaf),
                              coll_first_rank(leaves, leaf & -8 * part));
    for (int rank = 1; rank < NODE; rank++)
        model_message(0, rank);
    for (int pair = 0; which == ALLTOALL && pair < NODE * NODE; pair++)
        if (pair / NODE != pair % NODE)
            count_lines(pair / NODE, pair % NODE, 1);
}

/* The report */

static void start(const opal_hostmap *hosts)
{
    for (int rank = 0; tally.hosts && rank < tally.hosts->size; rank++)
        free(tally.traces[rank].events);
    free(tally.traces);
    free(tally.messages);
    free(tally.bytes);
    memset(&tally, 0, sizeof tally);
    tally.hosts = hosts;
    tally.traces = opal_alloc(hosts->size, sizeof *tally.traces);
    tally.messages = opal_alloc(2 * (size_t)hosts->count, sizeof *tally.messages);
    tally.bytes = opal_alloc(2 * (size_t)hosts->count, sizeof *tally.bytes);
}

static void print_node(call which, const char *what, int chain)
{
    printf("%-10s %-8s %9" PRId64 " %9" PRId64 " %9" PRId64 " %9" PRId64 " %8d %6d\n", names[which],
           what, tally.lines[COLL_PACKAGE], tally.lines[COLL_NUMA], tally.lines[COLL_CACHE],
           tally.lines[COLL_CORE], tally.sharers, chain);
}

static int64_t most_of(const int64_t *counts)
{
    int64_t most = 0;
    for (int i = 0; i < 2 * HOSTS; i++)
        most = OPAL_MAX(most, counts[i]);
    return most;
}

static void report_node(void)
{
    const opal_hostmap *node = opal_hostmap_uniform(NODE, true);
    printf(
        "One node of %d cores: the cache lines that pass between two\n%29s %9s %9s %9s %8s %6s\n",
        NODE, "packages", "NUMA", "caches", "cores", "sharers", "chain");
    for (call which = BARRIER; which <= ALLTOALL; which++) {
        start(node);
        count_release(which);
        print_node(which, "0.1.0", longest_chain(NODE) + (which == ALLTOALL));
        start(node);
        count_schedules(which, 8);
        print_node(which, which == BARRIER ? "now" : "8 B", longest_chain(NODE));
        if (which == BCAST || which == ALLREDUCE) {
            start(node);
            count_schedules(which, LONG);
            print_node(which, "4 MiB", longest_chain(NODE));
        }
    }
}

static void report_cluster(const opal_hostmap *cluster, call which, int64_t bytes)
{
    start(cluster);
    count_schedules(which, bytes);
    printf("%-10s %8" PRId64 " %6d %9" PRId64, names[which], bytes, longest_chain(cluster->size),
           most_of(tally.messages));
    if (bytes == LONG)
        printf(" %8.3f", (double)most_of(tally.bytes) / LONG);
    putchar('\n');
}

static void report_planning(void)
{
    member leader;
    int64_t least = INT64_MAX;
    join(&leader, 0);
    for (int i = 0; i < 1000; i++) {
        int64_t began = opal_now();
        plan(&leader, ALLREDUCE, 8);
        coll_discard(leader.schedule);
        least = OPAL_MIN(least, opal_now() - began);
    }
    leave(&leader);
    printf("Rank 0 plans an allreduce of one double in %.2f us.\n", (double)least / 1000);
}

int main(void)
{
    report_node();
    opal_mapping mapping = {0};
    for (int host = 0; host < HOSTS; host++)
        opal_mapping_append(&mapping, host, PER_HOST);
    const opal_hostmap *cluster = opal_hostmap_new(&mapping, HOSTS * PER_HOST);
    printf("\n%d hosts of %d ranks: one direction of the busiest link\n%19s %6s %9s %8s\n", HOSTS,
           PER_HOST, "bytes", "chain", "messages", "vectors");
    for (call which = BARRIER; which <= ALLTOALL; which++) {
        report_cluster(cluster, which, which == BARRIER ? 0 : 8);
        if (which == BCAST || which == ALLREDUCE)
            report_cluster(cluster, which, LONG);
    }
    report_planning();
}
