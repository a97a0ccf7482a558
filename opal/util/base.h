/* What every file needs: symbol export, branch hints, allocation, time and hashing. */
#ifndef OPAL_UTIL_BASE_H
#define OPAL_UTIL_BASE_H

#include <assert.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Marks what plugins, tools and front ends may use; everything else is hidden. */
#define OPAL_API __attribute__((visibility("default")))
#define OPAL_NEAR __attribute__((visibility("hidden"))) /* a hot variable bypasses the GOT */
#define OPAL_PRINTF(text, first) __attribute__((format(printf, text, first)))
#define OPAL_COLD __attribute__((cold, noinline))
#define OPAL_INLINE static inline __attribute__((always_inline))
#define OPAL_NOINLINE __attribute__((noinline))
#define OPAL_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define OPAL_UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define OPAL_LENGTH(array) (sizeof(array) / sizeof *(array))
#define OPAL_MIN(a, b) ((a) < (b) ? (a) : (b))
#define OPAL_MAX(a, b) ((a) > (b) ? (a) : (b))
#define OPAL_CONTAINER(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

/* States an invariant, which no argument of the user's and no packet may be able to break. Other
 * builds compile the condition, and never evaluate it. */
#if defined(OPAL_DEBUG)
#define OPAL_ASSERT(condition) assert(condition)
#else
#define OPAL_ASSERT(condition) ((void)sizeof(!(condition)))
#endif

enum { OPAL_CACHE_LINE = 64, OPAL_KIB = 1024, OPAL_MIB = 1024 * 1024 };

/* Bookkeeping memory, released with free(). These end the process with a message when there is
 * none, so use malloc for a size that a user or a peer chose, and report its failure. */
OPAL_API void *opal_alloc(size_t count, size_t size) __attribute__((returns_nonnull)); /* zeroed */
OPAL_API void *opal_resize(void *old, size_t count, size_t size) __attribute__((returns_nonnull));
/* Zeroed, and on cache lines of its own. `size` is a multiple of OPAL_CACHE_LINE. */
OPAL_API void *opal_alloc_lines(size_t count, size_t size) __attribute__((returns_nonnull));
OPAL_API char *opal_strdup(const char *text) __attribute__((returns_nonnull));
OPAL_API char *opal_format(const char *format, ...) OPAL_PRINTF(1, 2)
    __attribute__((returns_nonnull));

/* A zeroed table that lasts until exit, of which only the pages that are written take memory. */
void *opal_alloc_sparse(size_t count, size_t size) __attribute__((returns_nonnull));

/* Nanoseconds on the host's monotonic clock. */
OPAL_API int64_t opal_now(void);

/* Tells the process's threads apart, with no call. */
static inline void *opal_thread_pointer(void)
{
#if defined(__powerpc64__) /* GCC has no builtin there */
    void *pointer;
    __asm__("mr %0, 13" : "=r"(pointer));
    return pointer;
#else
    return __builtin_thread_pointer();
#endif
}

/* One turn of a spin loop. */
static inline void opal_pause(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#elif defined(__powerpc64__) /* lowers the hardware thread's priority, and restores it */
    __asm__ volatile("or 1, 1, 1\n\tor 2, 2, 2");
#endif
}

/* Asks for a cache line that we are about to write. */
static inline void opal_prefetch_for_writing(const void *address)
{
#if defined(__x86_64__) /* the builtin needs a compiler flag; older processors do nothing */
    __asm__("prefetchw %0" : : "m"(*(const char *)address));
#else
    __builtin_prefetch(address, 1);
#endif
}

/* 64 bits from the kernel's generator, good enough for a secret. */
OPAL_API uint64_t opal_random(void);

/* Hashes that are the same in every process. They are not cryptographic. */
OPAL_API uint64_t opal_hash(uint64_t seed, const void *data, size_t bytes);

static inline uint64_t opal_mix(uint64_t seed, uint64_t value)
{
    /* The SplitMix64 finaliser (Steele, Lea and Flood, 2014). */
    uint64_t x = seed * 0x9e3779b97f4a7c15U + value + 0x632be59bd9b4e019U;
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9U;
    x = (x ^ (x >> 27)) * 0x94d049bb133111ebU;
    return x ^ (x >> 31);
}

#endif
