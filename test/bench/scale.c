/* What one rank costs: in MPI_Init, and after the common collectives. Rank 0 prints the mean and
 * the greatest of each figure. test/bench/scale.py runs it. */
#include <dirent.h>
#include <malloc.h>
#include <mpi.h>
#include <netinet/in.h>
#include <sys/resource.h>

#include "check.h"
#include "opal/util/counter.h"

enum { INIT_MS, INIT_HEAP, INIT_FETCHES, HEAP, RESIDENT, CONNECTIONS, FETCHES, FIGURES };

static const char *const names[FIGURES] = {
    "CPU ms in MPI_Init", "heap KiB after MPI_Init", "addresses fetched in MPI_Init",
    "heap KiB",           "private and shared KiB",  "TCP connections",
    "addresses fetched"};

static double cpu_ms(void)
{
    struct rusage used;
    getrusage(RUSAGE_SELF, &used);
    return 1e3 * (double)(used.ru_utime.tv_sec + used.ru_stime.tv_sec) +
           1e-3 * (double)(used.ru_utime.tv_usec + used.ru_stime.tv_usec);
}

static double heap_kib(void)
{
    struct mallinfo2 heap = mallinfo2();
    return (double)(heap.uordblks + heap.hblkhd) / 1024;
}

/* Leaves out the pages of files, which all ranks share. */
static double resident_kib(void)
{
    FILE *status = fopen("/proc/self/status", "r");
    CHECK(status);
    double total = 0;
    for (char line[256]; fgets(line, sizeof line, status);)
        if (strstr(line, "RssAnon:") || strstr(line, "RssShmem:"))
            total += strtod(strchr(line, ':') + 1, NULL);
    fclose(status);
    return total;
}

static double connections(void)
{
    DIR *descriptors = opendir("/proc/self/fd");
    CHECK(descriptors);
    int count = 0;
    for (struct dirent *entry; (entry = readdir(descriptors));) {
        struct sockaddr_in6 peer = {0};
        getpeername((int)strtol(entry->d_name, NULL, 10), (struct sockaddr *)&peer,
                    &(socklen_t){sizeof peer});
        count += peer.sin6_family == AF_INET || peer.sin6_family == AF_INET6;
    }
    closedir(descriptors);
    return count;
}

static double fetches(void)
{
    return (double)opal_counter_named("pm_addresses_fetched", OPAL_COUNTER_TOTAL, "")->value;
}

int main(void)
{
    double own[FIGURES], sums[FIGURES], most[FIGURES], before = cpu_ms();
    MPI_Init(NULL, NULL);
    own[INIT_MS] = cpu_ms() - before;
    own[INIT_HEAP] = heap_kib();
    own[INIT_FETCHES] = fetches();

    int rank, size;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int *all = allocate(size, sizeof *all);
    for (int round = 0, sum; round < 3; round++) {
        MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        MPI_Bcast(&sum, 1, MPI_INT, 0, MPI_COMM_WORLD);
        MPI_Allgather(&rank, 1, MPI_INT, all, 1, MPI_INT, MPI_COMM_WORLD);
        MPI_Barrier(MPI_COMM_WORLD);
        CHECK(sum == size * (size - 1) / 2 && all[size - 1] == size - 1);
    }
    free(all);
    own[HEAP] = heap_kib();
    own[RESIDENT] = resident_kib();
    own[CONNECTIONS] = connections();
    own[FETCHES] = fetches();

    MPI_Reduce(own, sums, FIGURES, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);
    MPI_Reduce(own, most, FIGURES, MPI_DOUBLE, MPI_MAX, 0, MPI_COMM_WORLD);
    for (int i = 0; rank == 0 && i < FIGURES; i++)
        printf("%s: %.1f (%.0f)\n", names[i], sums[i] / size, most[i]);
    return MPI_Finalize();
}
