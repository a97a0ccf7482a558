/* Allocation, time, randomness and hashing. */
#include "opal/util/base.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

#include "opal/util/message.h"

static void *present(void *memory)
{
    if (!memory)
        opal_fatal("is out of memory.");
    return memory;
}

void *opal_alloc(size_t count, size_t size)
{
    return present(calloc(count ? count : 1, size ? size : 1));
}

void *opal_resize(void *old, size_t count, size_t size)
{
    return present(reallocarray(old, count ? count : 1, size ? size : 1));
}

void *opal_alloc_sparse(size_t count, size_t size)
{
    if (count * size <= (size_t)sysconf(_SC_PAGESIZE))
        return opal_alloc(count, size);
    void *table = mmap(NULL, count * size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    table = present(table == MAP_FAILED ? NULL : table);
    madvise(table, count * size, MADV_NOHUGEPAGE);
    return table;
}

void *opal_alloc_lines(size_t count, size_t size)
{
    return memset(present(aligned_alloc(OPAL_CACHE_LINE, count * size)), 0, count * size);
}

char *opal_strdup(const char *text)
{
    return present(strdup(text));
}

char *opal_format(const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return present(length < 0 ? NULL : text);
}

int64_t opal_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

uint64_t opal_random(void)
{
    uint64_t value;
    if (TEMP_FAILURE_RETRY(getrandom(&value, sizeof value, 0)) == sizeof value)
        return value;
    int device = open("/dev/urandom", O_RDONLY | O_CLOEXEC); /* a sandbox may refuse the call */
    if (device < 0 || read(device, &value, sizeof value) != sizeof value)
        opal_fatal("can get no random numbers from the kernel: %s.", strerror(errno));
    close(device);
    return value;
}

uint64_t opal_hash(uint64_t seed, const void *data, size_t bytes)
{
    uint64_t hash = opal_mix(seed, bytes);
    for (size_t at = 0; at < bytes; at += sizeof hash) {
        uint64_t word = 0;
        memcpy(&word, (const char *)data + at, OPAL_MIN(sizeof word, bytes - at));
        hash = opal_mix(hash, word);
    }
    return hash;
}
