/* Preloaded into ranks, it flips a bit in long reads from sockets on the host that TEST_CORRUPT
 * names. It spares headers, which have zero bytes side by side. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { LONG = 16384, MARGIN = 64 };

static void corrupt(char *data, ssize_t bytes)
{
    char host[256] = "";
    gethostname(host, sizeof host - 1);
    const char *victim = getenv("TEST_CORRUPT");
    if (bytes >= LONG && victim && strcmp(host, victim) == 0 &&
        !memmem(data + bytes / 2 - MARGIN, (size_t)2 * MARGIN, "\0", 2))
        data[bytes / 2] ^= 1;
}

ssize_t recv(int fd, void *buf, size_t n, int flags)
{
    __typeof__(recv) *real = dlsym(RTLD_NEXT, "recv");
    ssize_t bytes = real(fd, buf, n, flags);
    corrupt(buf, bytes);
    return bytes;
}
