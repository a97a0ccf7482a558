/* A stand-in for NCCL, whose ranks meet in a file. It knows bytes, and sums and maxima of unsigned
 * integers. STAND_IN_NCCL makes it "refuse" to start, or be "wrong". */
#include <fcntl.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

#include "check.h"
#include "gpu/stand_in.h"
#include "mca/coll/nccl/interface.h"

enum { REFUSED = 5, MOST_RANKS = 4, SLOT_BYTES = 4 << 20 };

typedef struct meeting {
    atomic_int arrivals;
    unsigned slots[MOST_RANKS][SLOT_BYTES / sizeof(unsigned)];
} meeting;

typedef struct team {
    int rank, size, barriers;
    meeting *shared;
} team;

#define PROTOTYPE(result, name, parameters) result nccl##name parameters;
NCCL_CALLS(PROTOTYPE)

static bool is_told(const char *fault)
{
    const char *told = getenv("STAND_IN_NCCL");
    return told && strcmp(told, fault) == 0;
}

static void *untagged(const void *address)
{
    CHECK((uintptr_t)address & STAND_IN_TAG);
    return (void *)((uintptr_t)address & ~STAND_IN_TAG);
}

static void barrier(team *own)
{
    own->shared->arrivals++;
    for (own->barriers++; own->shared->arrivals < own->barriers * own->size;)
        sched_yield();
}

static void share(team *own, const void *send, size_t bytes)
{
    CHECK(bytes <= SLOT_BYTES);
    barrier(own);
    memcpy(own->shared->slots[own->rank], untagged(send), bytes);
    barrier(own);
}

int ncclGetVersion(int *version)
{
    *version = 22101;
    return 0;
}

const char *ncclGetErrorString(int code)
{
    return "refused";
}

int ncclGetUniqueId(nccl_id *id)
{
    static int made;
    snprintf(id->bytes, sizeof id->bytes, "nccl.%d.%d", getpid(), made++);
    return 0;
}

int ncclCommInitRank(void **comm, int size, nccl_id id, int rank)
{
    if (is_told("refuse") && rank == 1)
        return REFUSED;
    int fd = open(id.bytes, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    CHECK(size <= MOST_RANKS && ftruncate(fd, sizeof(meeting)) == 0);
    team *own = *comm = allocate(1, sizeof *own);
    *own = (team){rank, size, 0,
                  mmap(NULL, sizeof(meeting), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)};
    close(fd);
    return 0;
}

int ncclCommAbort(void *comm)
{
    munmap(((team *)comm)->shared, sizeof(meeting));
    free(comm);
    return 0;
}

int ncclCommGetAsyncError(void *comm, int *code)
{
    return *code = 0;
}

int ncclReduce(const void *send, void *recv, size_t count, int type, int op, int root, void *comm,
               void *stream)
{
    team *own = comm;
    CHECK(type == NCCL_UINT32 && (op == NCCL_SUM || op == NCCL_MAX));
    share(own, send, count * sizeof(unsigned));
    for (size_t i = 0; own->rank == root && i < count; i++) {
        unsigned result = is_told("wrong") && root == 1 && i == count - 1;
        for (int rank = 0; rank < own->size; rank++) {
            unsigned given = own->shared->slots[rank][i];
            result = op == NCCL_SUM ? result + given : given > result ? given : result;
        }
        ((unsigned *)untagged(recv))[i] = result;
    }
    return 0;
}

int ncclAllReduce(const void *send, void *recv, size_t count, int type, int op, void *comm,
                  void *stream)
{
    return ncclReduce(send, recv, count, type, op, ((team *)comm)->rank, comm, stream);
}

int ncclBroadcast(const void *send, void *recv, size_t count, int type, int root, void *comm,
                  void *stream)
{
    CHECK_EQ(type, NCCL_UINT8);
    share(comm, send, count);
    memcpy(untagged(recv), ((team *)comm)->shared->slots[root], count);
    return 0;
}

int ncclAllGather(const void *send, void *recv, size_t count, int type, void *comm, void *stream)
{
    team *own = comm;
    CHECK_EQ(type, NCCL_UINT8);
    share(own, send, count);
    for (int rank = 0; rank < own->size; rank++)
        memcpy((char *)untagged(recv) + rank * count, own->shared->slots[rank], count);
    return 0;
}
