/* Reductions and packing by kernels give what they give on the host. The arguments are "all" or
 * "some" of the kernels, and then how the stand-in's are to be faulty, if they are. It prints how
 * many kernels it has tried. */
#include <mpi-ext.h>

#include "gpu/device.h"

static bool are_sound = true, tries_all;
static int compared;

typedef struct kernel_counts {
    int launches, loads;
} kernel_counts;

static kernel_counts counts_now(void)
{
    const stand_in_state *state = device.stand_in;
    return state ? (kernel_counts){state->launches, state->loads} : (kernel_counts){0};
}

/* A kernel that has been loaded before, and has failed its proof, must not run. */
static void check_kernel_use(kernel_counts before)
{
    kernel_counts after = counts_now();
    compared++;
    CHECK_EQ(after.loads, before.loads);
    CHECK(!device.stand_in || (after.launches > before.launches) == are_sound);
}

/* Reductions */

typedef struct number {
    MPI_Datatype type;
    int width;         /* of each real number that it starts with, or 0 */
    uint64_t exponent; /* their mask */
    int reals;
} number;

#define HALVES 2, 0x7c00
#define FLOATS 4, 0x7f800000
#define DOUBLES 8, 0x7ff0000000000000

/* Zeros the most bytes of the first third, so that there are ties and false values. */
static block operand(place where, size_t bytes, uint64_t key)
{
    block made = block_new(where, bytes, key);
    for (size_t at = 0; at < bytes / 3; at++)
        made.seen[at] = (char)(made.seen[at] % 8 ? 0 : made.seen[at] & 0x88);
    if (where != HOST)
        device_copy(made.at, made.seen, bytes);
    return made;
}

static void make_nans_alike(char *items, int count, MPI_Aint extent, number kind)
{
    for (int i = 0; i < count * kind.reals; i++) {
        char *at = items + i / kind.reals * extent + (long)(i % kind.reals) * kind.width;
        uint64_t bits = 0;
        memcpy(&bits, at, kind.width);
        if ((bits & ~((uint64_t)1 << (8 * kind.width - 1))) > kind.exponent)
            memset(at, 0xff, kind.width);
    }
}

static void compare_reduction(number kind, MPI_Op op)
{
#ifndef __FLT16_MANT_DIG__ /* then the library has no such operators */
    if (kind.type == MPIX_C_FLOAT16 || kind.type == MPI_COMPLEX4)
        return;
#endif
    MPI_Aint lb, extent;
    MPI_Type_get_extent(kind.type, &lb, &extent);
    int count = 17000 / (int)extent;
    size_t bytes = (count + 1) * extent;
    block in[2], inout[2];
    for (place where = HOST; where <= DEVICE; where++) {
        in[where] = operand(where, bytes, test_seed() + 1);
        inout[where] = operand(where, bytes, test_seed() + 2);
        for (int turn = 0; turn < 2; turn++) {
            kernel_counts before = counts_now();
            MPI_Reduce_local(in[where].at, inout[where].at, count, kind.type, op);
            if (where == DEVICE && turn == 1)
                check_kernel_use(before);
        }
        make_nans_alike(block_see(&inout[where]), count, extent, kind);
    }
    CHECK(memcmp(inout[HOST].seen, inout[DEVICE].seen, bytes) == 0);
    for (place where = HOST; where <= DEVICE; where++) {
        block_free(&in[where]);
        block_free(&inout[where]);
    }
}

/* With "some", each type gets one of the operators. */
static void compare_family(const number *kinds, int kind_count, const MPI_Op *ops, int op_count)
{
    for (int k = 0; k < kind_count; k++)
        for (int i = 0; i < op_count; i++)
            if (tries_all || (k % 3 == 0 && i == k % op_count))
                compare_reduction(kinds[k], ops[i]);
}

static void operators_match_the_hosts(void)
{
    const MPI_Op ops[] = {MPI_SUM, MPI_PROD, MPI_MIN,  MPI_MAX, MPI_BAND,
                          MPI_BOR, MPI_BXOR, MPI_LAND, MPI_LOR, MPI_LXOR};
    const number integers[] = {{.type = MPI_INT8_T},   {.type = MPI_INT16_T},
                               {.type = MPI_INT32_T},  {.type = MPI_INT64_T},
                               {.type = MPI_UINT8_T},  {.type = MPI_UINT16_T},
                               {.type = MPI_UINT32_T}, {.type = MPI_UINT64_T}};
    const number reals[] = {{MPIX_BFLOAT16, 2, 0x7f80, 1},
                            {MPIX_C_FLOAT16, HALVES, 1},
                            {MPI_FLOAT, FLOATS, 1},
                            {MPI_DOUBLE, DOUBLES, 1}};
    const number complexes[] = {
        {MPI_C_COMPLEX, FLOATS, 2}, {MPI_C_DOUBLE_COMPLEX, DOUBLES, 2}, {MPI_COMPLEX4, HALVES, 2}};
    const number pairs[] = {{MPI_DOUBLE_INT, DOUBLES, 1},
                            {MPI_FLOAT_INT, FLOATS, 1},
                            {.type = MPI_LONG_INT},
                            {.type = MPI_SHORT_INT},
                            {.type = MPI_2INT},
                            {MPI_2REAL, FLOATS, 2},
                            {MPI_2DOUBLE_PRECISION, DOUBLES, 2}};
    compare_family(integers, LENGTH(integers), ops, LENGTH(ops));
    compare_family(reals, LENGTH(reals), ops, 4);
    compare_family(complexes, LENGTH(complexes), (MPI_Op[]){MPI_PROD, MPI_SUM}, 2);
    compare_family(pairs, LENGTH(pairs), (MPI_Op[]){MPI_MINLOC, MPI_MAXLOC}, 2);
}

/* 1 + 2^-8 lies halfway between two, and so does 1 + 3 * 2^-8. */
static void bfloat16_rounds_to_even(void)
{
    uint16_t in[] = {0x3b80, 0x3b80, 0x7f7f, 0x4000}, inout[] = {0x3f80, 0x3f81, 0x7f7f, 0xc040};
    MPI_Reduce_local(in, inout, LENGTH(in), MPIX_BFLOAT16, MPI_SUM);
    CHECK(memcmp(inout, (uint16_t[]){0x3f80, 0x3f82, 0x7f80, 0xbf80}, sizeof inout) == 0);
}

/* Packing */

enum { BLOCKS = 9000 };

/* Rows of one word, or blocks of up to three in a scattered order, within 4 * BLOCKS words. */
static MPI_Datatype make_layout(int word, bool scattered)
{
    static int lengths[BLOCKS], places[BLOCKS];
    int count = scattered ? BLOCKS / 8 : BLOCKS;
    for (int i = 0; i < count; i++) {
        lengths[i] = word * (scattered ? 1 + i % 3 : 1);
        places[i] = word * 4 * (i * 7 % count);
    }
    MPI_Datatype layout;
    if (scattered)
        MPI_Type_indexed(count, lengths, places, MPI_BYTE, &layout);
    else
        MPI_Type_vector(count, word, 3 * word, MPI_BYTE, &layout);
    MPI_Type_commit(&layout);
    return layout;
}

static void compare_packing(int word, bool scattered, place packed_place)
{
    MPI_Datatype layout = make_layout(word, scattered);
    int bytes = 4 * BLOCKS * word;
    block from[2], packed[2], to[2];
    for (place where = HOST; where <= DEVICE; where++) {
        from[where] = block_new(where, bytes, 1);
        packed[where] = block_new(where == HOST ? HOST : packed_place, bytes, 2);
        to[where] = block_new(where, bytes, 3);
        for (int turn = 0; turn < 2; turn++) {
            kernel_counts before = counts_now();
            MPI_Pack(from[where].at, 1, layout, packed[where].at, bytes, &(int){0}, WORLD);
            MPI_Unpack(packed[where].at, bytes, &(int){0}, to[where].at, 1, layout, WORLD);
            if (where == DEVICE && turn == 1)
                check_kernel_use(before);
        }
    }
    CHECK(memcmp(packed[HOST].at, block_see(&packed[DEVICE]), bytes) == 0);
    CHECK(memcmp(to[HOST].at, block_see(&to[DEVICE]), bytes) == 0);
    for (place where = HOST; where <= DEVICE; where++) {
        block_free(&from[where]);
        block_free(&packed[where]);
        block_free(&to[where]);
    }
    MPI_Type_free(&layout);
}

static void packing_matches_the_hosts(void)
{
    for (int word = 1; word <= 16; word *= tries_all ? 2 : 16) {
        compare_packing(word, false, word == 1 ? HOST : DEVICE);
        compare_packing(word, true, word == 1 ? DEVICE : HOST);
    }
}

int main(int argc, char **argv)
{
    start_mpi();
    tries_all = strcmp(argv[1], "all") == 0;
    if (argc > 2) {
        CHECK(device.stand_in);
        are_sound = false;
        device.stand_in->miscomputes = strcmp(argv[2], "wrong") == 0;
        device.stand_in->failing = argv[2];
    }
    bfloat16_rounds_to_even();
    operators_match_the_hosts();
    packing_matches_the_hosts();
    printf("%d\n", compared);
    CHECK_EQ(device.DeviceReset(), 0);
    compare_reduction((number){.type = MPI_INT8_T}, MPI_SUM);
    compare_packing(1, true, HOST);
    return end_mpi();
}
