/* Every copy kernel moves exactly its bytes, at any length and alignment. */
/* test: ranks=0 */
#include "opal/copy.c" // NOLINT(bugprone-suspicious-include): the kernels are not exported

#include "check.h"

enum { LONGEST = 3 * OPAL_WRITER_FROM, ROOM = LONGEST + 2 * OPAL_CACHE_LINE, GUARD = 0xee };

int main(void)
{
    static unsigned char from[ROOM], to[ROOM];
    uint64_t seed = test_seed();
    for (int i = 0; i < ROOM; i++)
        from[i] = random_below(&seed, GUARD);
    opal_writer writer = {0};
    for (int round = 0; round < 2 * LONGEST; round++) {
        int bytes = round / 2, in = (int)random_below(&seed, OPAL_CACHE_LINE);
        int out = (int)random_below(&seed, OPAL_CACHE_LINE);
        memset(to, GUARD, sizeof to);
        way.lean = round % 2;
        if (opal_writer_wants(&writer, bytes))
            opal_write(&writer, to + out, from + in, bytes);
        else
            opal_copy(to + out, from + in, bytes);
        for (int i = 0; i < ROOM; i++)
            CHECK(to[i] == (i >= out && i < out + bytes ? from[in + i - out] : GUARD));
    }
    return 0;
}
