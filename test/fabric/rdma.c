/* The one-sided operations of the transport that the job uses, against a plain array. The argument
 * "atomics" says that there must be some. Prints the counters that the other arguments name. */
#include <mpi.h>

#include "check.h"
#include "opal/peer/peer.h"
#include "opal/progress/lock.h"
#include "opal/util/counter.h"

#define WORLD MPI_COMM_WORLD

enum { BYTES = 600000, MOST_BLOCKS = 40 };

static const opal_rdma_ops *rdma;
static int rank, size;
static uint64_t state;
static unsigned char *window;
static opal_rdma_remote **remotes;

static void await(const opal_rdma_completion *completion)
{
    for (opal_waiter waiter = {0}; completion->pending;)
        opal_wait(&waiter);
}

static void barrier(void)
{
    opal_unlock_mutex();
    MPI_Barrier(WORLD);
    opal_lock_mutex();
}

/* Disjoint blocks, short and long, of which some adjoin at one end or at both. */
static int draw_blocks(uint64_t *seed, unsigned char *local, opal_rdma_block *blocks)
{
    static const int longest[] = {9, 300, 20000, 200000};
    size_t here = 0, there = random_below(seed, 1000);
    int count = 0, wanted = 1 + random_below(seed, MOST_BLOCKS), most = random_below(seed, 4) + 1;
    for (; count < wanted; count++) {
        size_t bytes = random_below(seed, longest[random_below(seed, most)]);
        here += random_below(seed, 2) * random_below(seed, 100);
        there += random_below(seed, 2) * random_below(seed, 100);
        if (here + bytes > BYTES || there + bytes > BYTES)
            break;
        blocks[count] = (opal_rdma_block){local + here, there, bytes};
        here += bytes, there += bytes;
    }
    return count;
}

/* Replays what the origin has drawn, so that the target knows what it must hold. */
static int draw_put(int origin, int round, unsigned char *local, opal_rdma_block *blocks,
                    unsigned char *model)
{
    uint64_t seed = test_seed() + 1000 * origin + round;
    int count = draw_blocks(&seed, local, blocks);
    for (int i = 0; i < count; i++) {
        for (size_t at = 0; at < blocks[i].bytes; at++)
            ((unsigned char *)blocks[i].local)[at] = (unsigned char)(seed + i + at + (at >> 8));
        memcpy(model + blocks[i].offset, blocks[i].local, blocks[i].bytes);
    }
    return count;
}

static void puts_are_visible_after_a_flush_and_gets_return_them(int distance, int rounds)
{
    int target = (rank + distance) % size, origin = (rank + size - distance) % size;
    unsigned char *local = allocate(BYTES, 1), *theirs = allocate(BYTES, 1);
    unsigned char *ours = allocate(BYTES, 1);
    opal_rdma_block blocks[MOST_BLOCKS];
    opal_rdma_completion completion = {0};
    memset(window, 0, BYTES);
    for (int round = 0; round < rounds; round++) {
        barrier();
        int count = draw_put(rank, round, local, blocks, theirs);
        rdma->put(remotes[target], blocks, count, NULL, &completion);
        await(&completion);
        memset(local, 0xee, BYTES);
        rdma->flush(remotes[target], &completion);
        await(&completion);
        barrier();
        draw_put(origin, round, local, blocks, ours);
        CHECK(memcmp(window, ours, BYTES) == 0);

        count = draw_blocks(&state, local, blocks);
        rdma->get(remotes[target], blocks, count, NULL, &completion);
        await(&completion);
        for (int i = 0; i < count; i++)
            CHECK(memcmp(blocks[i].local, theirs + blocks[i].offset, blocks[i].bytes) == 0);
    }
    CHECK(!completion.failed);
    barrier();
    free(local), free(theirs), free(ours);
}

static int calls;

static void count_call(opal_rdma_completion *completion)
{
    calls++;
}

static void a_flush_ends_after_all_that_was_queued(void)
{
    enum { COUNT = 300 };
    int values[COUNT], target = (rank + 1) % size;
    opal_rdma_completion puts = {0}, flush = {.done = count_call};
    for (int i = 0; i < COUNT; i++) {
        values[i] = i + 1;
        opal_rdma_block block = {&values[i], i * 2 * sizeof(int), sizeof(int)};
        rdma->put(remotes[target], &block, 1, NULL, &puts);
    }
    rdma->flush(remotes[target], &flush);
    await(&flush);
    CHECK(puts.pending == 0 && !puts.failed && !flush.failed && calls == 1);
    barrier();
    for (int i = 0; i < COUNT; i++)
        CHECK_EQ(((int *)window)[2 * i], i + 1);
    barrier();
}

static void an_access_out_of_range_fails_and_harms_nothing(void)
{
    char bytes[2] = "";
    opal_rdma_remote *remote = remotes[(rank + 1) % size];
    opal_rdma_completion bad = {0}, flush = {0}, good = {0};
    rdma->put(remote, &(opal_rdma_block){bytes, BYTES - 1, 2}, 1, NULL, &bad);
    rdma->flush(remote, &flush);
    rdma->get(remote, &(opal_rdma_block){bytes, BYTES - 2, 2}, 1, NULL, &good);
    rdma->flush(remote, &good);
    await(&good);
    CHECK(bad.failed && flush.failed && !good.failed);
}

static void a_malformed_key_is_refused(opal_rdma_key key, opal_peer *peer)
{
    key.bytes--;
    CHECK(!rdma->attach(peer, &key));
    key.bytes = UINT64_MAX;
    memset(key.data, 0xff, sizeof key.data);
    CHECK(!rdma->attach(peer, &key));
}

static void atomics_of_all_ranks_add_up_in_order(void)
{
    enum { COUNT = 40 };
    int64_t one = 1, before[COUNT], mine = rank + 1, zero = 0, seen = -1;
    opal_rdma_completion completion = {0};
    memset(window, 0, 16);
    barrier();
    for (int i = 0; i < COUNT; i++) {
        opal_rdma_atomic add = {OPAL_RDMA_SUM, OPAL_RDMA_INT64, 0, &one, NULL, &before[i]};
        rdma->atomic(remotes[0], &add, &completion);
    }
    opal_rdma_atomic claim = {OPAL_RDMA_COMPARE_SWAP, OPAL_RDMA_INT64, 8, &mine, &zero, &seen};
    rdma->atomic(remotes[0], &claim, &completion);
    await(&completion);
    CHECK(!completion.failed);
    for (int i = 1; i < COUNT; i++)
        CHECK(before[i] > before[i - 1]);
    barrier();
    int64_t sum, winner;
    rdma->atomic(remotes[0],
                 &(opal_rdma_atomic){OPAL_RDMA_FETCH, OPAL_RDMA_INT64, 0, .result = &sum},
                 &completion);
    rdma->atomic(remotes[0],
                 &(opal_rdma_atomic){OPAL_RDMA_FETCH, OPAL_RDMA_INT64, 8, .result = &winner},
                 &completion);
    await(&completion);
    CHECK(!completion.failed);
    CHECK_EQ(sum, COUNT * size);
    CHECK_EQ(seen, winner == mine ? 0 : winner);
    barrier();
}

static void each_operator_on_32_bits_gives_its_result(void)
{
    static const int32_t results[] = {
        [OPAL_RDMA_FETCH] = 12, [OPAL_RDMA_SWAP] = -6, [OPAL_RDMA_COMPARE_SWAP] = -6,
        [OPAL_RDMA_SUM] = 6,    [OPAL_RDMA_AND] = 8,   [OPAL_RDMA_OR] = -2,
        [OPAL_RDMA_XOR] = -10,  [OPAL_RDMA_MIN] = -6,  [OPAL_RDMA_MAX] = 12};
    int32_t *words = (int32_t *)window, operand = -6, start = 12;
    for (int op = 0; op < LENGTH(results); op++) {
        if (!rdma->has_atomic(op, OPAL_RDMA_INT32))
            continue;
        words[0] = words[1] = words[2] = start;
        barrier();
        int32_t before = 0;
        opal_rdma_completion completion = {0};
        opal_rdma_atomic atomic = {op,
                                   OPAL_RDMA_INT32,
                                   4,
                                   op == OPAL_RDMA_FETCH ? NULL : &operand,
                                   op == OPAL_RDMA_COMPARE_SWAP ? &start : NULL,
                                   &before};
        rdma->atomic(remotes[(rank + 1) % size], &atomic, &completion);
        await(&completion);
        barrier();
        CHECK(before == start && words[0] == start && words[2] == start);
        CHECK_EQ(words[1], results[op]);
    }
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    state = test_seed() + rank;
    unsigned char *allocation = allocate(BYTES + 24, 1);
    window = allocation + 24;
    remotes = allocate(size, sizeof(void *));
    opal_rdma_key own = {0}, *keys = allocate(size, sizeof *keys);

    opal_lock_mutex();
    CHECK((rdma = opal_peers_rdma()));
    CHECK(!rdma->register_memory(window, 0, NULL, &own));
    opal_rdma_memory *memory = rdma->register_memory(window, BYTES, NULL, &own);
    CHECK(memory);
    opal_unlock_mutex();
    MPI_Allgather(&own, sizeof own, MPI_BYTE, keys, sizeof own, MPI_BYTE, WORLD);
    opal_lock_mutex();
    for (int other = 0; other < size; other++) {
        CHECK(opal_peer_await_endpoint(opal_peer_of_rank(other)));
        CHECK((remotes[other] = rdma->attach(opal_peer_of_rank(other), &keys[other])));
    }
    CHECK(!rdma->attach(opal_peer_of_rank((rank + 1) % size), &own));
    a_malformed_key_is_refused(own, opal_self);

    puts_are_visible_after_a_flush_and_gets_return_them(1, 12);
    puts_are_visible_after_a_flush_and_gets_return_them(0, 3);
    a_flush_ends_after_all_that_was_queued();
    an_access_out_of_range_fails_and_harms_nothing();
    bool has_atomics = rdma->has_atomic(OPAL_RDMA_SUM, OPAL_RDMA_INT64);
    int first = 1 + (argc > 1 && strcmp(argv[1], "atomics") == 0);
    CHECK(has_atomics || first == 1);
    if (has_atomics)
        atomics_of_all_ranks_add_up_in_order();
    each_operator_on_32_bits_gives_its_result();
    barrier();

    for (int i = first; rank == 0 && i < argc; i++)
        printf("%s %llu\n", argv[i],
               (unsigned long long)opal_counter_named(argv[i], OPAL_COUNTER_TOTAL, "")->value);
    if (rank == 0) { /* the others leave theirs to the transport */
        for (int other = 0; other < size; other++)
            rdma->detach(remotes[other]);
        rdma->deregister_memory(memory);
    }
    opal_unlock_mutex();
    MPI_Finalize();
    free(allocation), free(remotes), free(keys);
}
