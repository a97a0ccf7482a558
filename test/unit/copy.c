/* Every copy kernel moves exactly its bytes, at any length and alignment, and the writer follows
 * its trials. */
/* test: ranks=0 */
// NOLINTBEGIN(bugprone-suspicious-include): the kernels are not exported
#include "opal/util/copy.c"
#include "opal/util/writer.c"
// NOLINTEND(bugprone-suspicious-include)

#include "check.h"

enum { EVERY_LENGTH = 3 * OPAL_WRITER_FROM, LONGEST = 80 * OPAL_KIB, GUARD = 0xee };
enum { ROOM = LONGEST + 2 * OPAL_CACHE_LINE };

static void every_kernel_moves_exactly_its_bytes(void)
{
    static unsigned char from[ROOM], to[ROOM];
    uint64_t seed = test_seed();
    for (int i = 0; i < ROOM; i++)
        from[i] = random_below(&seed, GUARD);
    opal_writer writer = {0};
    for (int bytes = 0; bytes <= LONGEST; bytes += bytes < EVERY_LENGTH ? 1 : 509) {
        for (int kernel = 0; kernel <= OPAL_KERNELS; kernel++) {
            int in = (int)random_below(&seed, OPAL_CACHE_LINE);
            int out = (int)random_below(&seed, OPAL_CACHE_LINE);
            int watched = bytes + 2 * OPAL_CACHE_LINE;
            memset(to, GUARD, watched);
            writer.kernel = kernel;
            if (kernel < OPAL_KERNELS && opal_writer_wants(&writer, bytes))
                opal_write(&writer, to + out, from + in, bytes);
            else
                opal_copy(to + out, from + in, bytes);
            for (int i = 0; i < watched; i++)
                CHECK(to[i] == (i >= out && i < out + bytes ? from[in + i - out] : GUARD));
        }
    }
}

static int kernel_after(opal_writer *writer, int plain, int whole_lines, int past_caches)
{
    memcpy(writer->costs, (int64_t[]){plain, whole_lines, past_caches}, sizeof writer->costs);
    judge(writer);
    return writer->kernel;
}

static void a_kernel_takes_over_after_two_clear_wins(void)
{
    opal_writer writer = {0};
    CHECK_EQ(kernel_after(&writer, 100, 50, 100), OPAL_PLAIN_STORES);
    CHECK_EQ(kernel_after(&writer, 100, 50, 45), OPAL_WHOLE_LINES);
    CHECK_EQ(kernel_after(&writer, 100, 50, 20), OPAL_WHOLE_LINES);
    CHECK_EQ(kernel_after(&writer, 100, 50, 20), OPAL_PAST_CACHES);
    CHECK_EQ(kernel_after(&writer, 20, 50, 50), OPAL_PAST_CACHES);
    CHECK_EQ(kernel_after(&writer, 20, 50, 50), OPAL_PLAIN_STORES);
}

int main(void)
{
    every_kernel_moves_exactly_its_bytes();
    a_kernel_takes_over_after_two_clear_wins();
    return 0;
}
