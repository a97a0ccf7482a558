/* The copy kernels, chosen by the CPU's instruction set when the library loads. */
#include "opal/util/copy.h"

static void copy_portably(void *to, const void *from, size_t bytes)
{
    memcpy(to, from, bytes);
}

void (*opal_copy_long)(void *to, const void *from, size_t bytes) = copy_portably;
void (*opal_copy_whole_lines)(void *to, const void *from, size_t bytes) = copy_portably;
void (*opal_copy_past_caches)(void *to, const void *from, size_t bytes) = copy_portably;

#if defined(__x86_64__) && !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
#include <immintrin.h>

/* For long copies glibc uses REP MOVSB, which some CPUs run slowly on cache lines that another core
 * holds. */
__attribute__((target("avx2"))) static void copy_with_avx2(void *to, const void *from, size_t bytes)
{
    enum { VECTOR = sizeof(__m256i), AHEAD = OPAL_KIB };
    char *out = to;
    const char *in = from;
#define MOVE(at) _mm256_storeu_si256((void *)(out + (at)), _mm256_loadu_si256((void *)(in + (at))))
    MOVE(0);
    size_t at = VECTOR - (uintptr_t)out % VECTOR;
    for (; at + 4 * VECTOR <= bytes; at += 4 * VECTOR) {
        if (at + AHEAD < bytes) {
            __builtin_prefetch(in + at + AHEAD);
            __builtin_prefetch(in + at + AHEAD + OPAL_CACHE_LINE);
        }
        MOVE(at);
        MOVE(at + VECTOR);
        MOVE(at + 2 * VECTOR);
        MOVE(at + 3 * VECTOR);
    }
    for (; at + VECTOR < bytes; at += VECTOR)
        MOVE(at);
    MOVE(bytes - VECTOR);
#undef MOVE
}

static void copy_as_string(void *to, const void *from, size_t bytes)
{
    __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(bytes) : : "memory");
}

/* On most of these CPUs REP MOVSB is the faster once it has started, until the data outgrow a
 * packet. */
__attribute__((target("avx512f"))) static void copy_with_avx512(void *to, const void *from,
                                                                size_t bytes)
{
    enum { VECTOR = sizeof(__m512i), FROM = 8 * VECTOR, STRING_FROM = 7 * OPAL_KIB };
    enum { LONGEST_STRING = 64 * OPAL_KIB };
    if (bytes < FROM) {
        copy_with_avx2(to, from, bytes);
        return;
    }
    if (bytes >= STRING_FROM && bytes <= LONGEST_STRING) {
        copy_as_string(to, from, bytes);
        return;
    }
    char *out = to;
    const char *in = from;
#define MOVE(at) _mm512_storeu_si512(out + (at), _mm512_loadu_si512(in + (at)))
    MOVE(0);
    size_t at = VECTOR - (uintptr_t)out % VECTOR;
    for (; at + 4 * VECTOR <= bytes; at += 4 * VECTOR) {
        MOVE(at);
        MOVE(at + VECTOR);
        MOVE(at + 2 * VECTOR);
        MOVE(at + 3 * VECTOR);
    }
    for (; at + VECTOR < bytes; at += VECTOR)
        MOVE(at);
    MOVE(bytes - VECTOR);
#undef MOVE
}

__attribute__((target("avx2"))) static void stream_with_avx2(void *to, const void *from,
                                                             size_t bytes)
{
    enum { VECTOR = sizeof(__m256i) };
    char *out = to;
    const char *in = from;
    size_t at = -(uintptr_t)out % OPAL_CACHE_LINE;
    opal_copy(out, in, at);
    for (; at + OPAL_CACHE_LINE <= bytes; at += OPAL_CACHE_LINE)
        for (size_t part = at; part < at + OPAL_CACHE_LINE; part += VECTOR)
            _mm256_stream_si256((void *)(out + part), _mm256_loadu_si256((void *)(in + part)));
    opal_copy(out + at, in + at, bytes - at);
    _mm_sfence();
}

__attribute__((constructor)) static void choose_kernel(void)
{
    __builtin_cpu_init();
    if (__builtin_cpu_supports("avx2")) {
        opal_copy_long = copy_with_avx2;
        opal_copy_whole_lines = copy_as_string;
        opal_copy_past_caches = stream_with_avx2;
    }
    /* The CPUs before VBMI2 slow their clocks for AVX-512, at the program's expense. */
    if (__builtin_cpu_supports("avx512vbmi2"))
        opal_copy_long = copy_with_avx512;
}
#endif
