/* Lays out, makes and maps segments. */
#include "mca/transport/shm/segment.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/mempolicy.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "opal/oob/oob.h"

enum { FULL_HOST = 16 /* a scale */, FEWEST_CELLS = 4, FEWEST_SLOTS = 64, MOST_NODES = 1024 };

static const uint32_t cells_on_full_host[SHM_CLASSES] = {96, 24, 6, 5};

shm_segment shm_own;
shm_address shm_self;
uint64_t shm_id;

static uint32_t ring_offset(const shm_segment *segment, int index)
{
    return sizeof(shm_header) + index * (sizeof(shm_ring) + segment->slot_count * sizeof(shm_slot));
}

static shm_segment lay_out(uint32_t scale)
{
    shm_segment segment = {.ring_count = scale > FULL_HOST ? SHM_RINGS : SHM_RINGS / 2,
                           .slot_count = FEWEST_SLOTS};
    while (2 * segment.slot_count <= FEWEST_SLOTS * scale / FULL_HOST)
        segment.slot_count *= 2;
    segment.bytes = ring_offset(&segment, segment.ring_count);
    for (int size_class = 0; size_class < SHM_CLASSES; size_class++) {
        uint32_t count = OPAL_MAX(cells_on_full_host[size_class] * scale / FULL_HOST, FEWEST_CELLS);
        segment.classes[size_class] = (struct shm_class){.first = segment.bytes, .count = count};
        segment.bytes += count * shm_cell_bytes(size_class);
    }
    return segment;
}

shm_ring_end shm_segment_ring(const shm_segment *segment, int index, uint64_t writer)
{
    shm_ring *ring = (shm_ring *)((char *)segment->header + ring_offset(segment, index));
    return (shm_ring_end){.ring = ring,
                          .slots = (shm_slot *)(ring + 1),
                          .writer = writer,
                          .mask = segment->slot_count - 1};
}

/* Asks for the pages to come from our NUMA node, whoever touches them. A seccomp filter might kill
 * the caller. */
static bool prefer_our_node(const opal_segment *mapping)
{
    enum { BITS = 8 * sizeof(long) };
    unsigned long nodes[MOST_NODES / BITS] = {0};
    unsigned node;
    if (prctl(PR_GET_SECCOMP, 0L, 0L, 0L, 0L) != 0 || syscall(SYS_getcpu, NULL, &node, NULL) != 0 ||
        node >= MOST_NODES)
        return false;
    nodes[node / BITS] = 1UL << node % BITS;
    return syscall(SYS_mbind, mapping->start, mapping->bytes, (long)MPOL_PREFERRED, nodes,
                   MOST_NODES + 1L, 0L) == 0 ||
           errno == ENOSYS; /* a kernel without NUMA */
}

int shm_segment_create(uint32_t scale)
{
    shm_own = lay_out(scale);
    opal_segment mapping;
    int fd = opal_segment_create(&mapping, shm_own.bytes);
    if (fd < 0)
        return -fd;
    /* By default a page lies on the node of the process that touches it first. The largest cells
     * are half of the segment, and many ranks never need them, so we leave those if we can. */
    size_t touched = mapping.bytes;
    if (prefer_our_node(&mapping))
        touched = shm_own.classes[SHM_CLASSES - 1].first;
    shm_own.header = memset(mapping.start, 0, touched);
    struct stat file = {0};
    fstat(fd, &file);
    shm_self = (shm_address){.cookie = opal_random(),
                             .cookie_at = (uintptr_t)&shm_self.cookie,
                             .device = file.st_dev,
                             .inode = file.st_ino,
                             .pid = getpid(),
                             .fd = fd,
                             .scale = scale};
    shm_own.header->cookie = shm_self.cookie;
    shm_id = opal_oob_self()->id;
    return 0;
}

void shm_segment_destroy(void)
{
    shm_segment_detach(&shm_own);
    close(shm_self.fd);
    shm_self = (shm_address){0};
}

/* In another PID namespace the path may name any file, so it is identified before it is opened. */
int shm_segment_open(const shm_address *address)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", address->pid, address->fd);
    struct stat file;
    if (stat(path, &file) != 0 || (uint32_t)file.st_dev != address->device ||
        file.st_ino != address->inode)
        return -1;
    return open(path, O_RDWR | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
}

int shm_segment_attach(shm_segment *segment, const shm_address *address, int fd)
{
    *segment = lay_out(address->scale);
    struct stat file;
    if (fstat(fd, &file) != 0 || file.st_size != segment->bytes)
        return ESTALE;
    opal_segment mapping;
    int error = opal_segment_attach(&mapping, fd);
    segment->header = mapping.start;
    if (error || segment->header->cookie == address->cookie)
        return error;
    shm_segment_detach(segment);
    return ESTALE;
}

void shm_segment_detach(shm_segment *segment)
{
    opal_segment_detach(&(opal_segment){.start = segment->header, .bytes = segment->bytes});
    segment->header = NULL;
}
