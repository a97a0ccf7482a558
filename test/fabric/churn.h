/* Threads that give their buffers new pages in every way, and use them in between. */
#ifndef TEST_FABRIC_CHURN_H
#define TEST_FABRIC_CHURN_H

#include <malloc.h>
#include <pthread.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "check.h"

enum { CHURN_THREADS = 3, CHURN_BYTES = 256 << 10, CHURN_PAGE = 64 << 10 };

typedef struct churner {
    int index, rounds;
    uint64_t state;
    char *buffer;
    bool from_heap;
    /* `fresh` says that some of the buffer's pages may be new. */
    void (*use)(struct churner *self, int round, bool fresh);
} churner;

static inline char *map_buffer(void *place, size_t bytes)
{
    char *buffer = mmap(place, bytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | (place ? MAP_FIXED : 0), -1, 0);
    CHECK(buffer != MAP_FAILED);
    return buffer;
}

static inline void drop_buffer(churner *self)
{
    if (self->from_heap) {
        free(self->buffer);
        malloc_trim(0);
    } else {
        CHECK_EQ(munmap(self->buffer, CHURN_BYTES), 0);
    }
}

static inline void fork_and_wait(void)
{
    pid_t child = fork();
    if (child == 0)
        _exit(0);
    CHECK(child > 0 && waitpid(child, NULL, 0) == child);
}

/* Returns whether the buffer may have new pages. */
static inline bool churn_once(churner *self)
{
    enum { KEEP, FORK, REMAKE, TAKE_FROM_HEAP, DISCARD, MAP_OVER, MOVE_OVER, MOVE_AWAY, WAYS };
    int way = random_below(&self->state, self->from_heap ? DISCARD : WAYS);
    char *page = self->buffer + random_below(&self->state, CHURN_BYTES / CHURN_PAGE) * CHURN_PAGE;
    if (way == FORK) {
        fork_and_wait();
    } else if (way == REMAKE || way == TAKE_FROM_HEAP) {
        drop_buffer(self);
        self->from_heap = way == TAKE_FROM_HEAP;
        self->buffer = self->from_heap ? allocate(CHURN_BYTES, 1) : map_buffer(NULL, CHURN_BYTES);
    } else if (way == DISCARD) {
        CHECK_EQ(madvise(page, CHURN_PAGE, MADV_DONTNEED), 0);
    } else if (way == MAP_OVER) {
        map_buffer(page, CHURN_PAGE);
    } else if (way == MOVE_OVER) {
        CHECK(mremap(map_buffer(NULL, CHURN_PAGE), CHURN_PAGE, CHURN_PAGE,
                     MREMAP_MAYMOVE | MREMAP_FIXED, page) == page);
    } else if (way == MOVE_AWAY) {
        char *place = map_buffer(NULL, CHURN_BYTES);
        for (size_t at = 0; at < CHURN_BYTES; at += CHURN_PAGE)
            CHECK(mremap(self->buffer + at, CHURN_PAGE, CHURN_PAGE, MREMAP_MAYMOVE | MREMAP_FIXED,
                         place + at) == place + at);
        self->buffer = place;
    }
    return way > FORK;
}

static inline void *churn(void *context)
{
    churner *self = context;
    self->buffer = map_buffer(NULL, CHURN_BYTES);
    for (int round = 0; round < self->rounds; round++)
        self->use(self, round, churn_once(self));
    drop_buffer(self);
    return NULL;
}

/* One arena, and no mappings of malloc's own, so that its buffers come and go by brk. */
static inline void churn_in_threads(uint64_t seed, int rounds,
                                    void (*use)(churner *self, int round, bool fresh))
{
    pthread_t threads[CHURN_THREADS];
    churner churners[CHURN_THREADS];
    mallopt(M_ARENA_MAX, 1);
    mallopt(M_MMAP_THRESHOLD, 2 * CHURN_BYTES);
    for (int i = 0; i < CHURN_THREADS; i++) {
        churners[i] = (churner){.index = i, .rounds = rounds, .state = seed + i, .use = use};
        CHECK_EQ(pthread_create(&threads[i], NULL, churn, &churners[i]), 0);
    }
    for (int i = 0; i < CHURN_THREADS; i++)
        pthread_join(threads[i], NULL);
}

#endif
