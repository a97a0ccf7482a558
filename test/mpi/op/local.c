/* Every operator on every type gives what plain C gives, or is refused. */
/* test: ranks=1 */
#include <complex.h>
#include <limits.h>
#include <mpi.h>
#include <stdbool.h>

#include "check.h"

/* Fortran's REAL*16. */
#ifdef __x86_64__
typedef __float128 quad;
#else
typedef long double quad;
#endif

static uint64_t seed;

typedef enum group {
    TEXT = 0,
    C_INTEGER = 1,
    F_INTEGER = 2,
    REAL = 4,
    COMPLEX = 8,
    LOGICAL = 16,
    BYTE = 32,
    PAIR = 64
} group;
typedef enum storage { SIGNED, UNSIGNED, IEEE, EXTENDED } storage;

/* A number, or the parts of a complex one, or a value that is followed by an index. */
typedef struct row {
    MPI_Datatype type;
    group group;
    storage storage;
    int size; /* of one number */
    storage index_storage;
    int index_size;
} row;

#define ROW(type, group, storage, size)                                                            \
    {                                                                                              \
        MPI_##type, group, storage, size, SIGNED, 0                                                \
    }

static const row rows[] = {
    ROW(CHAR, C_INTEGER, CHAR_MIN ? SIGNED : UNSIGNED, 1),
    ROW(SIGNED_CHAR, C_INTEGER, SIGNED, 1),
    ROW(UNSIGNED_CHAR, C_INTEGER, UNSIGNED, 1),
    ROW(SHORT, C_INTEGER, SIGNED, 2),
    ROW(UNSIGNED_SHORT, C_INTEGER, UNSIGNED, 2),
    ROW(INT, C_INTEGER, SIGNED, 4),
    ROW(UNSIGNED, C_INTEGER, UNSIGNED, 4),
    ROW(LONG, C_INTEGER, SIGNED, 8),
    ROW(UNSIGNED_LONG, C_INTEGER, UNSIGNED, 8),
    ROW(LONG_LONG, C_INTEGER, SIGNED, 8),
    ROW(UNSIGNED_LONG_LONG, C_INTEGER, UNSIGNED, 8),
    ROW(INT8_T, C_INTEGER, SIGNED, 1),
    ROW(INT16_T, C_INTEGER, SIGNED, 2),
    ROW(INT32_T, C_INTEGER, SIGNED, 4),
    ROW(INT64_T, C_INTEGER, SIGNED, 8),
    ROW(UINT8_T, C_INTEGER, UNSIGNED, 1),
    ROW(UINT16_T, C_INTEGER, UNSIGNED, 2),
    ROW(UINT32_T, C_INTEGER, UNSIGNED, 4),
    ROW(UINT64_T, C_INTEGER, UNSIGNED, 8),
    ROW(AINT, C_INTEGER, SIGNED, 8),
    ROW(COUNT, C_INTEGER, SIGNED, 8),
    ROW(OFFSET, C_INTEGER, SIGNED, 8),
    ROW(INTEGER, F_INTEGER, SIGNED, 4),
    ROW(INTEGER1, F_INTEGER, SIGNED, 1),
    ROW(INTEGER2, F_INTEGER, SIGNED, 2),
    ROW(INTEGER4, F_INTEGER, SIGNED, 4),
    ROW(INTEGER8, F_INTEGER, SIGNED, 8),
    ROW(INTEGER16, F_INTEGER, SIGNED, 16),
    ROW(FLOAT, REAL, IEEE, 4),
    ROW(DOUBLE, REAL, IEEE, 8),
    ROW(LONG_DOUBLE, REAL, EXTENDED, 16),
    ROW(REAL, REAL, IEEE, 4),
    ROW(DOUBLE_PRECISION, REAL, IEEE, 8),
    ROW(REAL4, REAL, IEEE, 4),
    ROW(REAL8, REAL, IEEE, 8),
    ROW(REAL16, REAL, IEEE, 16),
#ifdef __FLT16_MANT_DIG__
    ROW(REAL2, REAL, IEEE, 2),
    ROW(COMPLEX4, COMPLEX, IEEE, 2),
#endif
    ROW(C_FLOAT_COMPLEX, COMPLEX, IEEE, 4),
    ROW(C_DOUBLE_COMPLEX, COMPLEX, IEEE, 8),
    ROW(C_LONG_DOUBLE_COMPLEX, COMPLEX, EXTENDED, 16),
    ROW(CXX_FLOAT_COMPLEX, COMPLEX, IEEE, 4),
    ROW(CXX_DOUBLE_COMPLEX, COMPLEX, IEEE, 8),
    ROW(CXX_LONG_DOUBLE_COMPLEX, COMPLEX, EXTENDED, 16),
    ROW(COMPLEX, COMPLEX, IEEE, 4),
    ROW(DOUBLE_COMPLEX, COMPLEX, IEEE, 8),
    ROW(COMPLEX8, COMPLEX, IEEE, 4),
    ROW(COMPLEX16, COMPLEX, IEEE, 8),
    ROW(COMPLEX32, COMPLEX, IEEE, 16),
    ROW(C_BOOL, LOGICAL, UNSIGNED, 1),
    ROW(CXX_BOOL, LOGICAL, UNSIGNED, 1),
    ROW(LOGICAL, LOGICAL, SIGNED, 4),
    ROW(LOGICAL1, LOGICAL, SIGNED, 1),
    ROW(LOGICAL2, LOGICAL, SIGNED, 2),
    ROW(LOGICAL4, LOGICAL, SIGNED, 4),
    ROW(LOGICAL8, LOGICAL, SIGNED, 8),
    ROW(LOGICAL16, LOGICAL, SIGNED, 16),
    ROW(BYTE, BYTE, UNSIGNED, 1),
    ROW(PACKED, TEXT, UNSIGNED, 1),
    ROW(CHARACTER, F_INTEGER, UNSIGNED, 1),
    ROW(WCHAR, TEXT, UNSIGNED, 4),
    {MPI_FLOAT_INT, PAIR, IEEE, 4, SIGNED, 4},
    {MPI_DOUBLE_INT, PAIR, IEEE, 8, SIGNED, 4},
    {MPI_LONG_INT, PAIR, SIGNED, 8, SIGNED, 4},
    {MPI_2INT, PAIR, SIGNED, 4, SIGNED, 4},
    {MPI_SHORT_INT, PAIR, SIGNED, 2, SIGNED, 4},
    {MPI_LONG_DOUBLE_INT, PAIR, EXTENDED, 16, SIGNED, 4},
    {MPI_2REAL, PAIR, IEEE, 4, IEEE, 4},
    {MPI_2DOUBLE_PRECISION, PAIR, IEEE, 8, IEEE, 8},
    {MPI_2INTEGER, PAIR, SIGNED, 4, SIGNED, 4},
};

enum { INTEGER = C_INTEGER | F_INTEGER };

static const struct {
    MPI_Op op;
    int groups;
} operators[] = {
    {MPI_SUM, INTEGER | REAL | COMPLEX},
    {MPI_PROD, INTEGER | REAL | COMPLEX},
    {MPI_MIN, INTEGER | REAL},
    {MPI_MAX, INTEGER | REAL},
    {MPI_BAND, INTEGER | BYTE},
    {MPI_BOR, INTEGER | BYTE},
    {MPI_BXOR, INTEGER | BYTE},
    {MPI_LAND, INTEGER | LOGICAL},
    {MPI_LOR, INTEGER | LOGICAL},
    {MPI_LXOR, INTEGER | LOGICAL},
    {MPI_MINLOC, PAIR},
    {MPI_MAXLOC, PAIR},
    {MPI_REPLACE, 0},
    {MPI_NO_OP, 0},
};

/* Every value in the test is whole, so that no result is rounded. */
typedef __int128 number;

#define STORE(T) memcpy(at, &(T){(T)value}, size)

static void store(char *at, storage kind, int size, number value)
{
    if (kind == EXTENDED)
        STORE(long double);
    else if (size == 1)
        STORE(uint8_t);
#ifdef __FLT16_MANT_DIG__
    else if (size == 2 && kind == IEEE)
        STORE(_Float16);
#endif
    else if (size == 2)
        STORE(uint16_t);
    else if (size == 4)
        kind == IEEE ? STORE(float) : STORE(uint32_t);
    else if (size == 8)
        kind == IEEE ? STORE(double) : STORE(uint64_t);
    else
        kind == IEEE ? STORE(quad) : STORE(number);
}

static bool holds(const char *at, storage kind, int size, number value)
{
    char expected[16];
    store(expected, kind, size, value);
    if (kind == EXTENDED) { /* whose padding may hold anything */
        long double actual;
        memcpy(&actual, at, sizeof actual);
        return actual == (long double)value;
    }
    return memcmp(at, expected, size) == 0;
}

/* Integers cover their whole range. Reals are never 0, whose sign would show in the bytes. */
static number random_number(const row *r)
{
    if (r->group == LOGICAL)
        return random_below(&seed, 2);
    if (r->group & (REAL | COMPLEX | PAIR))
        return 2 * random_below(&seed, 6) - 5;
    if (random_below(&seed, 4) == 0)
        return 0;
    int bits = r->size < 8 ? 8 * r->size : 64;
    number value = ((number)random_below(&seed, INT64_MAX) << 1) % ((number)1 << bits) |
                   random_below(&seed, 2);
    return r->storage == SIGNED ? value - ((number)1 << (bits - 1)) : value;
}

typedef struct item {
    number first, second;
} item;

static number on_numbers(MPI_Op op, number a, number b)
{
    if (op == MPI_SUM || op == MPI_PROD)
        return op == MPI_SUM ? a + b : (number)((unsigned __int128)a * b);
    if (op == MPI_MIN || op == MPI_MAX)
        return (a < b) == (op == MPI_MIN) ? a : b;
    if (op == MPI_BAND || op == MPI_BOR || op == MPI_BXOR)
        return op == MPI_BAND ? a & b : op == MPI_BOR ? a | b : a ^ b;
    return op == MPI_LAND ? a && b : op == MPI_LOR ? a || b : !a != !b;
}

static item reference(MPI_Op op, const row *r, item a, item b)
{
    if (r->group == PAIR && a.first == b.first)
        return a.second < b.second ? a : b;
    if (r->group == PAIR)
        return (a.first < b.first) == (op == MPI_MINLOC) ? a : b;
    if (r->group == COMPLEX && op == MPI_PROD)
        return (item){a.first * b.first - a.second * b.second,
                      a.first * b.second + a.second * b.first};
    return (item){on_numbers(op, a.first, b.first), on_numbers(op, a.second, b.second)};
}

static int index_offset(const row *r)
{
    return r->size > r->index_size ? r->size : r->index_size;
}

static item store_random(char *at, const row *r)
{
    item value = {random_number(r), random_number(r)};
    store(at, r->storage, r->size, value.first);
    if (r->group == COMPLEX)
        store(at + r->size, r->storage, r->size, value.second);
    if (r->group == PAIR)
        store(at + index_offset(r), r->index_storage, r->index_size, value.second);
    return value;
}

static void matches_plain_c(MPI_Op op, const row *r, int count)
{
    MPI_Aint lb, extent;
    MPI_Type_get_extent(r->type, &lb, &extent);
    int skew = (int)random_below(&seed, 9);
    char *in_memory = allocate(count * extent + 1, 1), *in = in_memory + 1;
    char *out_memory = allocate(count * extent + skew + 1, 1), *out = out_memory + skew;
    item *expected = allocate(count, sizeof *expected);
    for (int i = 0; i < count; i++)
        expected[i] =
            reference(op, r, store_random(in + i * extent, r), store_random(out + i * extent, r));
    CHECK_EQ(MPI_Reduce_local(in, out, count, r->type, op), MPI_SUCCESS);
    for (int i = 0; i < count; i++, out += extent) {
        CHECK(holds(out, r->storage, r->size, expected[i].first));
        if (r->group == COMPLEX)
            CHECK(holds(out + r->size, r->storage, r->size, expected[i].second));
        if (r->group == PAIR)
            CHECK(
                holds(out + index_offset(r), r->index_storage, r->index_size, expected[i].second));
    }
    CHECK_EQ(*out, 0);
    free(in_memory);
    free(out_memory);
    free(expected);
}

static void each_operator_takes_the_types_of_its_groups(void)
{
    char in[32] = {0}, out[32] = {0};
    for (int i = 0; i < LENGTH(operators); i++) {
        for (const row *r = rows; r < rows + LENGTH(rows); r++) {
            if (!(operators[i].groups & r->group))
                CHECK_CLASS(MPI_Reduce_local(in, out, 1, r->type, operators[i].op), MPI_ERR_OP);
            else
                for (int count = 0; count < 500; count = 2 * count + 1)
                    matches_plain_c(operators[i].op, r, count);
        }
    }
}

static void a_derived_type_needs_one_kind_of_element(void)
{
    MPI_Datatype type;
    int in[] = {1, 2, 3, 4, 5, 6}, sums[] = {10, 20, 30, 40, 50, 60};
    MPI_Type_vector(2, 1, 2, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Reduce_local_c(in, sums, 2, type, MPI_SUM);
    CHECK(!memcmp(sums, (int[]){11, 20, 33, 44, 50, 66}, sizeof sums));
    MPI_Type_free(&type);
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 4},
                           (MPI_Datatype[]){MPI_INT, MPI_FLOAT}, &type);
    MPI_Type_commit(&type);
    CHECK_CLASS(MPI_Reduce_local(in, sums, 1, type, MPI_SUM), MPI_ERR_OP);
    MPI_Type_free(&type);
}

static void subtract(void *in, void *inout, int *count, MPI_Datatype *type)
{
    int size;
    MPI_Type_size(*type, &size); /* MPI may be called from here */
    CHECK(*type == MPI_INT && size == sizeof(int));
    for (int i = 0; i < *count; i++)
        ((int *)inout)[i] = ((int *)in)[i] - ((int *)inout)[i];
}

static void a_users_operator_gets_its_operands_in_order(void)
{
    MPI_Op op, stale;
    int commute, result[] = {1, 2};
    MPI_Op_create(subtract, false, &op);
    MPI_Op_commutative(op, &commute);
    CHECK(!commute);
    MPI_Op_commutative(MPI_MAXLOC, &commute);
    CHECK(commute);
    MPI_Reduce_local((int[]){10, 20}, result, 2, MPI_INT, op);
    CHECK(result[0] == 9 && result[1] == 18);
    stale = op;
    MPI_Op_free(&op);
    CHECK(op == MPI_OP_NULL);
    CHECK_CLASS(MPI_Op_free(&stale), MPI_ERR_OP);
}

/* These two touch no item, so the buffers need not be as long as the count says. */
static uintptr_t covered;

static void note_range_c(void *in, void *inout, MPI_Count *count, MPI_Datatype *type)
{
    CHECK(*count > 0 && (uintptr_t)inout == covered);
    covered += *count;
}

static void note_range(void *in, void *inout, int *count, MPI_Datatype *type)
{
    note_range_c(in, inout, &(MPI_Count){*count}, type);
}

static void a_users_operator_covers_a_large_count(void)
{
    const MPI_Count count = 2 * (MPI_Count)INT_MAX + 5;
    char in = 0, out = 0;
    MPI_Op ops[2];
    MPI_Op_create(note_range, true, &ops[0]);
    MPI_Op_create_c(note_range_c, true, &ops[1]);
    for (int i = 0; i < LENGTH(ops); i++) {
        covered = (uintptr_t)&out;
        MPI_Reduce_local_c(&in, &out, count, MPI_CHAR, ops[i]);
        CHECK_EQ(covered - (uintptr_t)&out, count);
        MPI_Op_free(&ops[i]);
    }
}

static void bad_arguments_are_refused(void)
{
    int in = 0, out = 0;
    MPI_Op op = MPI_SUM;
    CHECK_CLASS(MPI_Op_free(&op), MPI_ERR_OP);
    CHECK_CLASS(MPI_Op_create(NULL, true, &op), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Reduce_local(&in, &out, 1, MPI_INT, MPI_OP_NULL), MPI_ERR_OP);
    CHECK_CLASS(MPI_Reduce_local(&in, &out, -1, MPI_INT, MPI_SUM), MPI_ERR_COUNT);
    CHECK_CLASS(MPI_Reduce_local(&in, &in, 1, MPI_INT, MPI_SUM), MPI_ERR_BUFFER);
    CHECK_CLASS(MPI_Reduce_local(MPI_IN_PLACE, &out, 1, MPI_INT, MPI_SUM), MPI_ERR_BUFFER);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    seed = test_seed();
    each_operator_takes_the_types_of_its_groups();
    a_derived_type_needs_one_kind_of_element();
    a_users_operator_gets_its_operands_in_order();
    a_users_operator_covers_a_large_count();
    bad_arguments_are_refused();
    MPI_Finalize();
}
