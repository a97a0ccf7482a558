/* One plain loop for each operation and format. The compiler vectorises them, once for each set of
 * instructions, and the CPU that runs picks its set. */
#include "ompi/op/kernel.h"

#include <string.h>

#include "ompi/datatype/datatype.h"

#ifdef __clang__
#define INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#pragma clang diagnostic ignored "-Wpass-failed" /* some formats have no vectors */
#else
#define INDEPENDENT _Pragma("GCC ivdep")
#pragma GCC optimize("tree-vectorize", "vect-cost-model=cheap")
#endif

ompi_kernel *ompi_kernels[OMPI_OPERATIONS][OMPI_FORMATS];

/* Lists of kernels, as X(operation, format, C type, result from a and b). Integers wrap, because
 * their arithmetic is unsigned; the factor 1U keeps short ones from becoming int. */

#define ORDERED(X, format, T) X(MIN, format, T, a < b ? a : b) X(MAX, format, T, a > b ? a : b)

#define REAL(X, format, T)                                                                         \
    X(SUM, format, T, a + b) X(PROD, format, T, (a) * (b)) ORDERED(X, format, T)

#define WRAPPING(X, format, T)                                                                     \
    X(SUM, format, T, a + b)                                                                       \
    X(PROD, format, T, 1U * a * b)                                                                 \
    X(BAND, format, T, (a) & (b))                                                                  \
    X(BOR, format, T, a | b)                                                                       \
    X(BXOR, format, T, a ^ b)                                                                      \
    X(LAND, format, T, (a != 0) & (b != 0))                                                        \
    X(LOR, format, T, (a | b) != 0)                                                                \
    X(LXOR, format, T, (a != 0) ^ (b != 0))

#define INTEGERS(X, bits)                                                                          \
    WRAPPING(X, UINT##bits, uint##bits##_t)                                                        \
    ORDERED(X, UINT##bits, uint##bits##_t)                                                         \
    ORDERED(X, INT##bits, int##bits##_t)

#define VECTOR_KERNELS(X)                                                                          \
    INTEGERS(X, 8)                                                                                 \
    INTEGERS(X, 16)                                                                                \
    INTEGERS(X, 32)                                                                                \
    INTEGERS(X, 64)                                                                                \
    REAL(X, FLOAT, float)                                                                          \
    REAL(X, DOUBLE, double)

#ifdef __FLT16_MANT_DIG__
#define HALF_KERNELS(X) REAL(X, HALF, _Float16) X(COMPLEX_PROD, HALF, _Complex _Float16, (a) * (b))
#else
#define HALF_KERNELS(X)
#endif

static inline float widen(uint16_t bfloat16)
{
    uint32_t bits = (uint32_t)bfloat16 << 16;
    float number;
    memcpy(&number, &bits, sizeof number);
    return number;
}

/* To the nearest bfloat16, and from halfway to the even one. */
static inline uint16_t narrow(float number)
{
    enum { QUIET_NAN = 0x7fc0 };
    uint32_t bits;
    memcpy(&bits, &number, sizeof bits);
    return __builtin_isnan(number) ? QUIET_NAN : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

#define BFLOAT16_KERNELS(X)                                                                        \
    X(SUM, BFLOAT16, uint16_t, narrow(widen(a) + widen(b)))                                        \
    X(PROD, BFLOAT16, uint16_t, narrow(widen(a) * widen(b)))                                       \
    X(MIN, BFLOAT16, uint16_t, widen(a) < widen(b) ? a : b)                                        \
    X(MAX, BFLOAT16, uint16_t, widen(a) > widen(b) ? a : b)

typedef __typeof__(__builtin_complex((ompi_quad)0, (ompi_quad)0)) complex_quad;

/* Complex products are scalar so that no CPU fuses them: every host must get the same bits. */
#define SCALAR_KERNELS(X)                                                                          \
    WRAPPING(X, INT128, unsigned __int128)                                                         \
    ORDERED(X, INT128, __int128)                                                                   \
    BFLOAT16_KERNELS(X)                                                                            \
    HALF_KERNELS(X)                                                                                \
    REAL(X, LONG_DOUBLE, long double)                                                              \
    REAL(X, QUAD, ompi_quad)                                                                       \
    X(COMPLEX_PROD, FLOAT, _Complex float, (a) * (b))                                              \
    X(COMPLEX_PROD, DOUBLE, _Complex double, (a) * (b))                                            \
    X(COMPLEX_PROD, LONG_DOUBLE, _Complex long double, (a) * (b))                                  \
    X(COMPLEX_PROD, QUAD, complex_quad, (a) * (b))

#define DEFINE(name, T, result)                                                                    \
    static void name(const void *left, const void *right, void *out, int64_t count,                \
                     const ompi_datatype *type)                                                    \
    {                                                                                              \
        typedef T item __attribute__((aligned(1), may_alias));                                     \
        INDEPENDENT                                                                                \
        for (int64_t i = 0; i < count; i++) {                                                      \
            T a = ((const item *)left)[i], b = ((const item *)right)[i];                           \
            ((item *)out)[i] = result;                                                             \
        }                                                                                          \
    }

#define USE(name, operation, format) ompi_kernels[OMPI_##operation][OMPI_##format] = name;

#define DEFINE_PORTABLE(operation, format, T, result) DEFINE(operation##_##format, T, result)
#define USE_PORTABLE(operation, format, T, result) USE(operation##_##format, operation, format)
VECTOR_KERNELS(DEFINE_PORTABLE)
SCALAR_KERNELS(DEFINE_PORTABLE)

#ifdef __x86_64__
#define DEFINE_AVX2(operation, format, T, result)                                                  \
    __attribute__((target("avx2"))) DEFINE(operation##_##format##_avx2, T, result)
#define USE_AVX2(operation, format, T, result) USE(operation##_##format##_avx2, operation, format)
VECTOR_KERNELS(DEFINE_AVX2)

#define DEFINE_AVX512(operation, format, T, result)                                                \
    __attribute__((target("avx512bw,avx512dq"))) DEFINE(operation##_##format##_avx512, T, result)
#define USE_AVX512(operation, format, T, result)                                                   \
    USE(operation##_##format##_avx512, operation, format)
VECTOR_KERNELS(DEFINE_AVX512)
#endif

static void use_widest_vectors(void)
{
#ifdef __x86_64__
    /* CPUs from before VBMI2 lower their clock after 512-bit arithmetic. */
    __builtin_cpu_init();
    if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vbmi2")) {
        VECTOR_KERNELS(USE_AVX512)
    } else if (__builtin_cpu_supports("avx2")) {
        VECTOR_KERNELS(USE_AVX2)
    }
#endif
}

static void add_complex(const void *left, const void *right, void *out, int64_t count,
                        const ompi_datatype *type)
{
    ompi_kernels[OMPI_SUM][type->element.format](left, right, out, 2 * count, type);
}

/* MPI_MINLOC and MPI_MAXLOC. On a tie, the kernel of MPI_MIN picks the index. */
#define DEFINE_LOCATION(operation, value, T, left_wins)                                            \
    static void operation##LOC_##value(const void *left, const void *right, void *out,             \
                                       int64_t count, const ompi_datatype *type)                   \
    {                                                                                              \
        const ompi_datatype *index = type->element.index;                                          \
        ompi_kernel *least = ompi_kernels[OMPI_MIN][index->element.format];                        \
        for (int64_t at = 0; count > 0; count--, at += type->extent) {                             \
            T a, b;                                                                                \
            memcpy(&a, (const char *)left + at, sizeof a);                                         \
            memcpy(&b, (const char *)right + at, sizeof b);                                        \
            const char *winner = left_wins ? left : right;                                         \
            int64_t index_at = at + type->element.index_offset;                                    \
            memmove((char *)out + at, winner + at, sizeof a);                                      \
            if (a == b)                                                                            \
                least((const char *)left + index_at, (const char *)right + index_at,               \
                      (char *)out + index_at, 1, index);                                           \
            else if (winner != out)                                                                \
                memcpy((char *)out + index_at, winner + index_at, index->size);                    \
        }                                                                                          \
    }
#define USE_LOCATION(operation, format, T, left_wins)                                              \
    USE(operation##LOC_##format, operation##LOC, format)

#define LOCATION(X, format, T) X(MIN, format, T, a < b) X(MAX, format, T, a > b)

#ifdef __FLT16_MANT_DIG__
#define HALF_LOCATION(X) LOCATION(X, HALF, _Float16)
#else
#define HALF_LOCATION(X)
#endif

#define LOCATION_KERNELS(X)                                                                        \
    LOCATION(X, INT8, int8_t)                                                                      \
    LOCATION(X, INT16, int16_t)                                                                    \
    LOCATION(X, INT32, int32_t)                                                                    \
    LOCATION(X, INT64, int64_t)                                                                    \
    LOCATION(X, INT128, __int128)                                                                  \
    LOCATION(X, UINT8, uint8_t)                                                                    \
    LOCATION(X, UINT16, uint16_t)                                                                  \
    LOCATION(X, UINT32, uint32_t)                                                                  \
    LOCATION(X, UINT64, uint64_t)                                                                  \
    HALF_LOCATION(X)                                                                               \
    LOCATION(X, FLOAT, float)                                                                      \
    LOCATION(X, DOUBLE, double)                                                                    \
    LOCATION(X, LONG_DOUBLE, long double)                                                          \
    LOCATION(X, QUAD, ompi_quad)

LOCATION_KERNELS(DEFINE_LOCATION)

__attribute__((constructor)) static void choose_kernels(void)
{
    VECTOR_KERNELS(USE_PORTABLE)
    SCALAR_KERNELS(USE_PORTABLE)
    LOCATION_KERNELS(USE_LOCATION)
    use_widest_vectors();
    for (ompi_format format = OMPI_HALF; format <= OMPI_QUAD; format++)
        if (ompi_kernels[OMPI_SUM][format])
            ompi_kernels[OMPI_COMPLEX_SUM][format] = add_complex;

    /* Where the sign makes no difference, the unsigned kernel serves. */
    for (ompi_operation operation = 0; operation < OMPI_OPERATIONS; operation++) {
        ompi_kernel **kernels = ompi_kernels[operation];
        for (int width = 0; width <= OMPI_INT64 - OMPI_INT8; width++)
            if (!kernels[OMPI_INT8 + width])
                kernels[OMPI_INT8 + width] = kernels[OMPI_UINT8 + width];
    }
}
