/* The trials that choose a kernel for writing to another core. */
#include "opal/util/writer.h"

#include <stdatomic.h>

enum { RETRIAL_AFTER = 32 }; /* writes */

static void copy_with(opal_kernel kernel, void *to, const void *from, size_t bytes)
{
    if (kernel == OPAL_PLAIN_STORES)
        opal_copy_long(to, from, bytes);
    else if (kernel == OPAL_WHOLE_LINES)
        opal_copy_whole_lines(to, from, bytes);
    else
        opal_copy_past_caches(to, from, bytes);
}

/* The time for each MiB, until the stores are globally visible. */
static int64_t cost_of(opal_kernel kernel, void *to, const void *from, size_t bytes)
{
    atomic_thread_fence(memory_order_seq_cst);
    int64_t began = opal_now();
    copy_with(kernel, to, from, bytes);
    atomic_thread_fence(memory_order_seq_cst);
    return (opal_now() - began) * OPAL_MIB / (int64_t)bytes;
}

static void judge(opal_writer *writer)
{
    const int64_t *costs = writer->costs;
    opal_kernel winner = costs[OPAL_PLAIN_STORES] * 9 / 8 < costs[OPAL_WHOLE_LINES]
                             ? OPAL_PLAIN_STORES
                             : OPAL_WHOLE_LINES;
    /* Non-temporal stores must win clearly, since the reader then has to fetch from memory. */
    if (costs[OPAL_PAST_CACHES] * 5 / 4 < costs[winner])
        winner = OPAL_PAST_CACHES;
    if (winner == writer->last_winner)
        writer->kernel = winner;
    writer->last_winner = winner;
    /* The first trial includes page faults, so it is soon repeated. So is one with a new winner. */
    if (writer->turn < OPAL_WRITER_PERIOD || winner != writer->kernel)
        writer->turn += OPAL_WRITER_PERIOD - RETRIAL_AFTER;
}

void opal_write(opal_writer *writer, void *to, const void *from, size_t bytes)
{
    uint32_t phase = writer->turn % OPAL_WRITER_PERIOD;
    if (phase >= OPAL_KERNELS || opal_copy_past_caches == opal_copy_long) {
        copy_with(writer->kernel, to, from, bytes);
        return;
    }
    writer->costs[phase] = cost_of(phase, to, from, bytes);
    if (phase == OPAL_KERNELS - 1)
        judge(writer);
}
