/* System calls and strings for code that must not load a C library. */
#ifndef OMPI_BINDINGS_DROPIN_BARE_H
#define OMPI_BINDINGS_DROPIN_BARE_H

#include <fcntl.h>
#include <linux/limits.h> /* Clang's freestanding <limits.h> has no PATH_MAX */
#include <sys/syscall.h>
#include <unistd.h>

#include "opal/util/base.h"

/* The result is negative if the call fails. */
static inline long bare_call(long number, long a, long b, long c, long d)
{
#if defined(__clang_analyzer__) /* which does not see that assembly fills a buffer */
    return syscall(number, a, b, c, d);
#elif defined(__x86_64__)
    register long fourth __asm__("r10") = d;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(fourth)
                     : "rcx", "r11", "memory");
    return number;
#elif defined(__aarch64__)
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b;
    register long x2 __asm__("x2") = c, x3 __asm__("x3") = d;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3) : "memory");
    return x0;
#elif defined(__powerpc64__)
    register long r0 __asm__("r0") = number, r3 __asm__("r3") = a, r4 __asm__("r4") = b;
    register long r5 __asm__("r5") = c, r6 __asm__("r6") = d;
    /* The kernel reports a failure by the summary overflow bit and a positive code. */
    __asm__ volatile("sc\n\tbns+ 1f\n\tneg %1, %1\n1:"
                     : "+r"(r0), "+r"(r3), "+r"(r4), "+r"(r5), "+r"(r6)
                     :
                     : "r7", "r8", "r9", "r10", "r11", "r12", "cr0", "ctr", "xer", "memory");
    return r3;
#else
    return syscall(number, a, b, c, d); /* which loads it after all */
#endif
}

/* Takes a folder's descriptor or AT_FDCWD. */
static inline int bare_open(int folder, const char *path, int flags)
{
    return (int)bare_call(SYS_openat, folder, (long)path, flags | O_CLOEXEC, 0);
}

static inline ssize_t bare_read(int fd, void *bytes, size_t count, off_t offset)
{
    return bare_call(SYS_pread64, fd, (long)bytes, (long)count, offset);
}

static inline void bare_close(int fd)
{
    bare_call(SYS_close, fd, 0, 0, 0);
}

/* What follows the prefix, or NULL if the text does not start with it. */
static inline const char *bare_after(const char *text, const char *prefix)
{
    for (; *prefix; text++, prefix++)
        if (*text != *prefix)
            return NULL;
    return text;
}

static inline bool bare_equal(const char *text, const char *other)
{
    const char *rest = bare_after(text, other);
    return rest && !*rest;
}

/* What follows the first occurrence of the part, or NULL. */
static inline const char *bare_past(const char *text, const char *part)
{
    const char *rest = NULL;
    for (; !rest && *text; text++)
        rest = bare_after(text, part);
    return rest;
}

static inline const char *bare_basename(const char *path)
{
    for (const char *rest; (rest = bare_past(path, "/"));)
        path = rest;
    return path;
}

/* A zeroed one is empty. What does not fit is left out. */
typedef struct bare_text {
    size_t length;
    char characters[PATH_MAX];
} bare_text;

/* Adds the characters before `end`, or all of them if that is NULL. */
static inline void bare_add(bare_text *text, const char *more, const char *end)
{
    for (; *more && more != end && text->length < sizeof text->characters - 1; more++)
        text->characters[text->length++] = *more;
    text->characters[text->length] = '\0';
}

static inline void bare_add_number(bare_text *text, size_t number)
{
    size_t unit = 1;
    while (number / unit >= 10)
        unit *= 10;
    for (; unit; unit /= 10) {
        const char *digit = &"0123456789"[number / unit % 10];
        bare_add(text, digit, digit + 1);
    }
}

/* Reads decimal digits. Returns what follows them. */
static inline const char *bare_read_number(const char *text, size_t *number)
{
    for (*number = 0; *text >= '0' && *text <= '9'; text++)
        *number = *number * 10 + (size_t)(*text - '0');
    return text;
}

#endif
