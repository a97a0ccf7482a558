/* Cells, and a queue of them with many writers and one reader.
 *
 * A writer claims any free cell, fills it, and pushes it on a stack with one compare-and-swap
 * (Treiber, 1986). The reader takes the whole stack at once and reverses it, so there is no ABA
 * problem. A cell has no place in the queue until it is complete. A writer that stops halfway thus
 * holds back one cell and no other writer, and the cell names it, so that it can be reclaimed.
 *
 * Cells are named by their offsets in the segment, which are never 0. test/model checks this file,
 * which therefore stays valid C++. */
#ifndef MCA_TRANSPORT_SHM_QUEUE_H
#define MCA_TRANSPORT_SHM_QUEUE_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* The packet follows. Only a cell in the queue uses more than `holder`. */
typedef struct shm_cell {
    _Atomic(uint64_t) holder; /* a process's id, or 0 if the cell is free */
    _Atomic(uint32_t) next;
    uint32_t bytes : 24;
    uint32_t notice : 8; /* see shm.h */
    uint64_t job, rank;  /* the writer's name */
} shm_cell;

typedef _Atomic(uint32_t) shm_queue; /* the newest cell, or 0 */

static inline shm_cell *shm_cell_at(void *segment, uint32_t offset)
{
    return (shm_cell *)((char *)segment + offset);
}

/* Relaxed, since it is only a hint. */
static inline bool shm_cell_is_free(shm_cell *cell)
{
    return !atomic_load_explicit(&cell->holder, memory_order_relaxed);
}

static inline bool shm_cell_claim(shm_cell *cell, uint64_t holder)
{
    uint64_t nobody = 0;
    /* The acquire pairs with the release in shm_cell_free(). */
    return shm_cell_is_free(cell) &&
           atomic_compare_exchange_strong_explicit(&cell->holder, &nobody, holder,
                                                   memory_order_acquire, memory_order_relaxed);
}

static inline void shm_cell_free(shm_cell *cell)
{
    /* Pairs with the acquire in shm_cell_claim(). */
    atomic_store_explicit(&cell->holder, 0, memory_order_release);
}

static inline void shm_queue_push(shm_queue *queue, void *segment, uint32_t offset)
{
    /* The release pairs with the acquire in shm_queue_take(), and publishes the relaxed store. The
     * first attempt guesses that the queue is empty, which fetches its cache line only once. */
    uint32_t newest = 0;
    do
        atomic_store_explicit(&shm_cell_at(segment, offset)->next, newest, memory_order_relaxed);
    while (!atomic_compare_exchange_strong_explicit(queue, &newest, offset, memory_order_release,
                                                    memory_order_relaxed));
}

/* Relaxed, since shm_queue_take() follows. */
static inline bool shm_queue_is_empty(shm_queue *queue)
{
    return !atomic_load_explicit(queue, memory_order_relaxed);
}

/* Relaxed, since a cell that has been taken is the reader's alone. */
static inline uint32_t shm_cell_next(shm_cell *cell)
{
    return atomic_load_explicit(&cell->next, memory_order_relaxed);
}

/* Empties the queue. Returns its oldest cell, from which shm_cell_next() leads to the others, or 0.
 * If it meets an offset beyond `limit`, it returns that. */
static inline uint32_t shm_queue_take(shm_queue *queue, void *segment, uint32_t limit)
{
    /* Pairs with the release of every shm_queue_push() since the last take. */
    uint32_t offset = atomic_exchange_explicit(queue, 0, memory_order_acquire);
    uint32_t newer = 0;
    while (offset && offset <= limit) {
        shm_cell *cell = shm_cell_at(segment, offset);
        uint32_t older = shm_cell_next(cell);
        atomic_store_explicit(&cell->next, newer, memory_order_relaxed);
        newer = offset;
        offset = older;
    }
    return offset ? offset : newer;
}

#endif
