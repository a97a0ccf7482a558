/* Lays out, makes and maps segments. */
#include "mca/transport/shm/segment.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "opal/oob/oob.h"

enum { FULL_HOST = 16 /* a scale */, FEWEST_CELLS = 4, FEWEST_SLOTS = 64 };

static const uint32_t cells_on_full_host[SHM_CLASSES] = {96, 24, 8, 10};

shm_segment shm_own;
shm_address shm_self;
uint64_t shm_id;

static uint32_t ring_offset(const shm_segment *segment, int index)
{
    return sizeof(shm_header) + index * (sizeof(shm_ring) + segment->slot_count * sizeof(shm_slot));
}

static shm_segment lay_out(uint32_t scale)
{
    shm_segment segment = {.slot_count = FEWEST_SLOTS};
    while (2 * segment.slot_count <= FEWEST_SLOTS * scale / FULL_HOST)
        segment.slot_count *= 2;
    segment.bytes = ring_offset(&segment, SHM_RINGS);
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

int shm_segment_create(uint32_t scale)
{
    shm_own = lay_out(scale);
    opal_segment mapping;
    int fd = opal_segment_create(&mapping, shm_own.bytes);
    if (fd < 0)
        return -fd;
    /* A page lies on the NUMA node of the process that touches it first. */
    shm_own.header = memset(mapping.start, 0, mapping.bytes);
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
    if (stat(path, &file) != 0 || file.st_dev != address->device || file.st_ino != address->inode)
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
