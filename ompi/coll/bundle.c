/* Stores and forwards bundles of short blocks.
 *
 * A stage has two steps, since a receiver does not know the size of a bundle. The first moves its
 * head, which gives the size and is mostly all of it. The second moves the rest. */
#include <string.h>

#include "ompi/coll/exchange.h"
#include "ompi/coll/input.h"
#include "ompi/coll/step.h"
#include "ompi/datatype/device.h"
#include "opal/util/copy.h"

enum { HEAD_BYTES = 60 * OPAL_KIB }; /* within the networks' eager limits */

typedef struct header {
    int64_t bytes;     /* with this header */
    int64_t is_faulty; /* some rank could not read its device memory */
} header;

/* What stands before each block. Neither is aligned. */
typedef struct label {
    int32_t source, host;
    uint16_t lane, bytes;
} label;

typedef struct bundle {
    char *start;
    int64_t bytes;
} bundle;

typedef struct journey {
    coll_exchange exchange;
    const coll_router *router;
    void *router_state;

    /* One run of it. Each list has a bundle for each peer of the stage, and then that of the blocks
     * that stay. */
    coll_stage stage;
    bundle *leaving, *held;
    int held_count;
    bool is_faulty, has_ended;
} journey;

static header header_of(const char *start)
{
    header found;
    memcpy(&found, start, sizeof found);
    return found;
}

/* Reads the label at an offset, and returns the offset of the next, or 0 if there is no block. */
static inline int64_t read_label(const bundle *from, int64_t offset, label *found)
{
    if (from->bytes - offset < (int64_t)sizeof *found)
        return 0;
    memcpy(found, from->start + offset, sizeof *found);
    int64_t next = offset + (int64_t)sizeof *found + found->bytes;
    return next <= from->bytes ? next : 0;
}

/* Packs our short blocks, or with no memory only counts their bytes. */
static int64_t pack_own(coll_schedule *schedule, const coll_exchange *exchange, char *start)
{
    int64_t offset = sizeof(header);
    int peer = exchange->send.peer;
    int end = peer == COLL_EVERYBODY ? schedule->size : peer + 1;
    for (int rank = OPAL_MAX(peer, 0); rank < end; rank++) {
        coll_data block = coll_block(&exchange->send.blocks, rank);
        int64_t bytes = coll_bytes(block);
        if (rank == schedule->rank || !bytes || bytes > exchange->bundled)
            continue;
        if (start) {
            coll_place place = coll_place_of(schedule->hierarchy, rank);
            label made = {schedule->rank, place.host, (uint16_t)place.lane, (uint16_t)bytes};
            memcpy(start + offset, &made, sizeof made);
            ompi_gather_bytes(start + offset + sizeof made, block.buffer, block.type, 0, bytes);
        }
        offset += (int64_t)sizeof(label) + bytes;
    }
    return offset;
}

static bool set_out(coll_schedule *schedule, journey *trip)
{
    int64_t bytes = pack_own(schedule, &trip->exchange, NULL);
    char *start = coll_allocate(schedule, bytes);
    trip->held = coll_allocate(schedule, sizeof *trip->held);
    if (!start || !trip->held)
        return false;
    trip->held[0] = (bundle){start, pack_own(schedule, &trip->exchange, start)};
    trip->held_count = 1;
    trip->is_faulty = ompi_device_error();
    trip->has_ended = false;
    return true;
}

/* Adds each block that we hold to the bundle that it leaves in, or if those have no memory yet,
 * only its size. */
static void sort(const opal_hostmap *hosts, journey *trip)
{
    for (const bundle *from = trip->held; from < trip->held + trip->held_count; from++) {
        label found;
        for (int64_t at = sizeof(header), next; (next = read_label(from, at, &found)); at = next) {
            if (found.host < 0 || found.host >= hosts->count)
                continue;
            coll_place destination = {found.host, found.lane};
            int hop = trip->stage.out_count ? trip->router->route(trip->router_state, destination)
                                            : COLL_STAYS;
            bundle *to = &trip->leaving[hop == COLL_STAYS ? trip->stage.out_count : hop];
            if (to->start)
                opal_copy(to->start + to->bytes, from->start + at, next - at);
            to->bytes += next - at;
        }
    }
}

static void plan_heads(coll_schedule *schedule, journey *trip)
{
    const coll_stage *stage = &trip->stage;
    trip->leaving = coll_allocate(schedule, (stage->out_count + 1) * sizeof(bundle));
    bundle *arriving = coll_allocate(schedule, (stage->in_count + 1) * sizeof(bundle));
    if (!trip->leaving || !arriving)
        return;
    for (int i = 0; i <= stage->out_count; i++)
        trip->leaving[i] = (bundle){NULL, sizeof(header)};
    sort(schedule->hierarchy->hosts, trip);
    for (bundle *next = trip->leaving; next <= trip->leaving + stage->out_count; next++) {
        header made = {next->bytes, trip->is_faulty};
        *next = (bundle){coll_allocate(schedule, made.bytes), sizeof made};
        if (!next->start)
            return;
        memcpy(next->start, &made, sizeof made);
    }
    sort(schedule->hierarchy->hosts, trip);

    for (int i = 0; i < stage->out_count; i++) {
        const bundle *next = &trip->leaving[i];
        coll_send(schedule, coll_raw(next->start, OPAL_MIN(next->bytes, HEAD_BYTES)),
                  stage->out[i]);
    }
    for (int i = 0; i < stage->in_count; i++) {
        arriving[i].start = coll_allocate(schedule, HEAD_BYTES);
        if (!arriving[i].start)
            return;
        memset(arriving[i].start, 0, sizeof(header));
        coll_recv(schedule, coll_raw(arriving[i].start, HEAD_BYTES), stage->in[i]);
    }
    arriving[stage->in_count] = trip->leaving[stage->out_count];
    trip->held = arriving;
    trip->held_count = stage->in_count + 1;
}

static coll_data tail_of(const bundle *whole)
{
    return coll_raw(whole->start + HEAD_BYTES, whole->bytes - HEAD_BYTES);
}

static void plan_tails(coll_schedule *schedule, journey *trip)
{
    const coll_stage *stage = &trip->stage;
    for (int i = 0; i < stage->out_count; i++)
        if (trip->leaving[i].bytes > HEAD_BYTES)
            coll_send(schedule, tail_of(&trip->leaving[i]), stage->out[i]);
    for (int i = 0; i < stage->in_count; i++) {
        bundle *arriving = &trip->held[i];
        header said = header_of(arriving->start);
        trip->is_faulty |= said.is_faulty;
        arriving->bytes = OPAL_MAX(said.bytes, 0);
        if (said.bytes <= HEAD_BYTES)
            continue;
        char *whole = coll_allocate(schedule, said.bytes);
        if (!whole)
            return;
        arriving->start = memcpy(whole, arriving->start, HEAD_BYTES);
        coll_recv(schedule, tail_of(arriving), stage->in[i]);
    }
}

static void deliver(coll_schedule *schedule, const coll_exchange *exchange, label found,
                    const char *packed)
{
    int peer = exchange->recv.peer;
    if (found.source < 0 || found.source >= schedule->size ||
        (peer != COLL_EVERYBODY && peer != found.source))
        return;
    coll_data block = coll_block(&exchange->recv.blocks, found.source);
    int64_t bytes = OPAL_MIN(coll_bytes(block), found.bytes);
    if (bytes)
        ompi_scatter_bytes(packed, (void *)block.buffer, block.type, 0, bytes);
    if (bytes < found.bytes)
        coll_note_error(schedule, MPI_ERR_TRUNCATE);
    exchange->has_arrived[found.source] = true;
}

static void arrive(coll_schedule *schedule, journey *trip)
{
    coll_exchange *exchange = &trip->exchange;
    exchange->has_arrived = coll_allocate(schedule, schedule->size * sizeof(bool));
    if (!exchange->has_arrived)
        return;
    if (exchange->recv.peer == COLL_EVERYBODY)
        memset(exchange->has_arrived, false, schedule->size * sizeof(bool));
    else if (exchange->recv.peer >= 0)
        exchange->has_arrived[exchange->recv.peer] = false;
    for (const bundle *from = trip->held; from < trip->held + trip->held_count; from++) {
        label found;
        for (int64_t at = sizeof(header), next; (next = read_label(from, at, &found)); at = next)
            deliver(schedule, exchange, found, from->start + at + sizeof found);
    }
    if (ompi_device_error() || trip->is_faulty)
        coll_note_error(schedule, OMPI_ERR_DEVICE);
    schedule->shared = false;
    coll_exchange_directly(schedule, exchange);
}

static bool plan_step(coll_schedule *schedule, void *state, int64_t index)
{
    journey *trip = state;
    if (index == 0 ? !set_out(schedule, trip) : trip->has_ended)
        return false;
    if (index % 2) {
        plan_tails(schedule, trip);
    } else if (trip->router->describe(schedule, trip->router_state, (int)index / 2, &trip->stage)) {
        plan_heads(schedule, trip);
    } else {
        arrive(schedule, trip);
        trip->has_ended = true;
    }
    return true;
}

static void keep_side(coll_schedule *schedule, coll_side *side)
{
    if (side->peer != COLL_NOBODY)
        side->blocks = coll_keep_blocks(schedule, &side->blocks, schedule->size);
}

void coll_exchange_in_bundles(coll_schedule *schedule, const coll_exchange *exchange, int64_t limit,
                              const coll_router *router, const void *state, size_t state_bytes)
{
    OPAL_ASSERT(limit <= UINT16_MAX && !coll_is_inter(schedule));
    journey trip = {.exchange = *exchange,
                    .router = router,
                    .router_state = coll_allocate(schedule, state_bytes)};
    if (!trip.router_state)
        return;
    memcpy(trip.router_state, state, state_bytes);
    trip.exchange.bundled = schedule->hierarchy->hosts->most <= UINT16_MAX ? limit : 0;
    trip.exchange.sends_empty = false;
    keep_side(schedule, &trip.exchange.send);
    keep_side(schedule, &trip.exchange.recv);
    coll_stages(schedule, plan_step, &trip, sizeof trip);
}
