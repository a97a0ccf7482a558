/* Checks the shared-memory queue, ring and wake-up under the C11 memory model, with Relacy. Then
 * weakens each ordering in turn, and prints the model that finds the fault.
 *
 * No thread spins: each makes a few attempts, and after() checks what is left. Relacy's sequential
 * fences also synchronise, which would hide a weakened ordering, so the models of the queue and the
 * ring leave out the wake-up. */
#include <algorithm>
#include <cstdio>
#include <iostream>

#define SHM_WAITERS 2
#include "mca/transport/shm/queue.h"
#include "mca/transport/shm/ring.h"
#include "mca/transport/shm/waiters.h"

enum { WRITERS = 2, READER = WRITERS, FIRST_ID = 2, NO_RING = 1, MOST_SITES = 64 };

/* A packet's bytes. Relacy reports any access to them that is not ordered. */
struct payload {
    rl::var<int> writer, number;
};

struct cell_with_payload {
    shm_cell cell;
    payload packet;
};

/* Counts what each writer has sent, and checks that it arrives once and in order. */
struct traffic {
    int sent[WRITERS] = {}, received[WRITERS] = {};

    void write(payload *packet, int writer)
    {
        packet->writer($) = writer;
        packet->number($) = sent[writer]++;
    }

    void deliver(payload *packet)
    {
        int writer = packet->writer($), number = packet->number($);
        RL_ASSERT(number == received[writer]);
        received[writer]++;
    }

    void check_that_all_arrived()
    {
        for (int writer = 0; writer < WRITERS; writer++)
            RL_ASSERT(received[writer] == sent[writer]);
    }
};

template <int CELLS> struct segment {
    shm_queue queue;
    cell_with_payload cells[CELLS];

    void push(cell_with_payload *cell)
    {
        shm_queue_push(&queue, this, (char *)cell - (char *)this);
    }

    template <typename Visit> void take(Visit visit)
    {
        if (shm_queue_is_empty(&queue))
            return;
        for (uint32_t offset = shm_queue_take(&queue, this, sizeof *this); offset;) {
            shm_cell *cell = shm_cell_at(this, offset);
            offset = shm_cell_next(cell);
            visit((cell_with_payload *)cell);
        }
    }
};

/* Two writers share two cells. With DIES, the second stops for good between claim and push. */
template <bool DIES> struct queue_model : rl::test_suite<queue_model<DIES>, WRITERS + 1> {
    segment<2> shared;
    traffic counts;

    bool send(int writer)
    {
        for (cell_with_payload &cell : shared.cells) {
            if (!shm_cell_claim(&cell.cell, FIRST_ID + writer))
                continue;
            if (DIES && writer == 1)
                return false;
            counts.write(&cell.packet, writer);
            shared.push(&cell);
            break;
        }
        return true;
    }

    void poll()
    {
        shared.take([this](cell_with_payload *cell) {
            counts.deliver(&cell->packet);
            shm_cell_free(&cell->cell);
        });
    }

    void thread(unsigned index)
    {
        for (int turn = 0; turn < 2; turn++)
            if (index == READER)
                poll();
            else if (!send(index))
                return;
    }

    void after()
    {
        poll();
        int before = counts.sent[0];
        send(0);
        poll();
        RL_ASSERT(counts.sent[0] == before + 1);
        counts.check_that_all_arrived();
    }
};

/* Writers contend for a ring of one slot, which the reader revokes whenever it can. The steps are
 * those of send.c and receive.c. */
template <int ACTIVE, int SENDS>
struct ring_model : rl::test_suite<ring_model<ACTIVE, SENDS>, ACTIVE + 1> {
    segment<ACTIVE * SENDS> shared;
    _Atomic(uint64_t) holder;
    shm_ring ring;
    shm_slot slot;
    payload in_slot;
    shm_ring_end reader = {};
    traffic counts;

    shm_ring_end end_for(uint64_t writer)
    {
        return shm_ring_end{&ring, &slot, writer};
    }

    void send(int writer, shm_ring_end *end, cell_with_payload *cell)
    {
        if (end->ring && shm_ring_enter(end)) {
            if (shm_ring_has_room(end)) {
                counts.write(&in_slot, writer);
                shm_ring_publish(end);
            }
            shm_ring_leave(end);
            return;
        }
        counts.write(&cell->packet, writer);
        *end = end_for(FIRST_ID + writer);
        if (!shm_ring_acquire(end, &holder))
            end->ring = NULL;
        cell->cell.notice = end->ring ? 0 : NO_RING;
        cell->cell.rank = FIRST_ID + writer;
        shared.push(cell);
    }

    bool take_from_ring()
    {
        if (!reader.ring || !shm_ring_has_packet(&reader))
            return false;
        counts.deliver(&in_slot);
        reader.count++;
        return true;
    }

    void close_ring()
    {
        take_from_ring();
        shm_ring_release(&reader, &holder);
        reader.ring = NULL;
    }

    void poll()
    {
        shared.take([this](cell_with_payload *cell) {
            if (reader.ring && reader.writer == cell->cell.rank)
                close_ring();
            counts.deliver(&cell->packet);
            if (cell->cell.notice != NO_RING) {
                RL_ASSERT(!reader.ring);
                reader = end_for(cell->cell.rank);
                shm_ring_start(&reader);
            }
        });
        if (take_from_ring())
            shm_ring_return_room(&reader);
    }

    void thread(unsigned index)
    {
        shm_ring_end end = {};
        for (int turn = 0; index < ACTIVE && turn < SENDS; turn++)
            send(index, &end, &shared.cells[index * SENDS + turn]);
        for (int turn = 0; index == ACTIVE && turn < 2; turn++) {
            poll();
            if (reader.ring && shm_ring_revoke(&reader))
                close_ring();
        }
    }

    void after()
    {
        poll();
        counts.check_that_all_arrived();
    }
};

/* A reader goes to sleep while two writers publish, one in the queue and one in a ring. */
struct message_wakeup_model : rl::test_suite<message_wakeup_model, WRITERS + 1> {
    segment<1> shared;
    shm_slot slot;
    opal_sleep_flag asleep;
    bool saw_both = false;
    int wakeups = 0;

    void thread(unsigned index)
    {
        shm_ring_end end = {NULL, &slot};
        if (index == READER) {
            opal_sleep_flag_raise(&asleep);
            saw_both = !shm_queue_is_empty(&shared.queue) && shm_ring_has_packet(&end);
            return;
        }
        if (index == 0)
            shared.push(shared.cells);
        else
            shm_ring_publish(&end);
        if (opal_sleep_flag_take(&asleep))
            wakeups++;
    }

    void after()
    {
        RL_ASSERT(wakeups <= 1 && (saw_both || wakeups));
    }
};

static bool woken[WRITERS];

static void wake(uint64_t id)
{
    woken[id - FIRST_ID] = true;
}

/* Two writers go to sleep for lack of the second of two cells that the reader frees in turn. */
struct room_wakeup_model : rl::test_suite<room_wakeup_model, WRITERS + 1> {
    shm_cell cells[2];
    shm_waiters waiters;
    bool saw_room[WRITERS] = {};

    void before()
    {
        std::fill_n(woken, WRITERS, false);
        for (shm_cell &cell : cells)
            RL_ASSERT(shm_cell_claim(&cell, FIRST_ID));
    }

    void thread(unsigned index)
    {
        if (index == READER) {
            for (shm_cell &cell : cells) {
                shm_cell_free(&cell);
                shm_waiters_wake(&waiters, wake);
            }
            return;
        }
        int place = shm_waiters_add(&waiters, FIRST_ID + index);
        RL_ASSERT(place >= 0);
        saw_room[index] = shm_cell_is_free(&cells[1]);
        if (saw_room[index])
            shm_waiters_remove(&waiters, place, FIRST_ID + index);
    }

    void after()
    {
        for (int writer = 0; writer < WRITERS; writer++)
            RL_ASSERT(saw_room[writer] || woken[writer]);
    }
};

/* Weakening */

static struct site {
    const char *file;
    int line;
} sites[MOST_SITES];
static int site_count, weakened = -1;

/* A sequential fence becomes the next weaker kind, and anything else relaxed. */
rl::memory_order order_at(rl::memory_order order, const char *file, int line)
{
    int index = 0;
    while (index < site_count && (sites[index].line != line || sites[index].file != file))
        index++;
    if (index == site_count)
        sites[site_count++] = site{file, line};
    if (index != weakened)
        return order;
    return order == rl::mo_seq_cst ? rl::mo_acq_rel : rl::mo_relaxed;
}

/* Tries every schedule with up to so many preemptions, and every value that each load may see. */
template <typename Model, int PREEMPTIONS> static bool holds(const char *name)
{
    std::ostream nowhere(NULL); /* a stream that allocates would get Relacy's memory */
    rl::test_params params;
    params.search_type = rl::sched_bound;
    params.context_bound = PREEMPTIONS;
    params.output_stream = weakened < 0 ? &std::cout : &nowhere;
    params.progress_stream = &nowhere;
    bool ok = rl::simulate<Model>(params);
    if (weakened < 0)
        printf("%s: %s\n", ok ? "holds" : "fails", name);
    else if (!ok)
        printf("needed: %s:%d, by %s\n", sites[weakened].file, sites[weakened].line, name);
    return ok;
}

static bool all_hold()
{
    return holds<message_wakeup_model, 3>("the wake-up for a message") &&
           holds<room_wakeup_model, 3>("the wake-up for room") &&
           holds<queue_model<true>, 2>("the queue with a dead writer") &&
           holds<ring_model<1, 4>, 4>("the ring with one writer") &&
           holds<queue_model<false>, 3>("the queue") &&
           holds<ring_model<2, 3>, 3>("the ring with two writers");
}

int main()
{
    if (!all_hold())
        return 1;
    for (weakened = 0; weakened < site_count; weakened++)
        if (all_hold())
            fprintf(stderr, "no model needs %s:%d\n", sites[weakened].file, sites[weakened].line);
    return 0;
}
