/* Messages between device buffers on two ranks, beside the runtime's own copies of the same bytes.
 * With the argument "host", only 8-byte host messages, while the runtime is awake.
 * Each figure is the median of 15 timings, in microseconds for one direction. */
#include "gpu/device.h"

enum { TIMINGS = 15, LARGEST = 256 << 20, ANY_DIRECTION = 4, ROW = 64 };

static block one, other, host;
static MPI_Datatype rows;

static void copy(void *to, const void *from, int bytes)
{
    if (rank == 0) {
        device.Memcpy(to, from, bytes, ANY_DIRECTION);
        device.DeviceSynchronize();
    }
}

static void ping_pong(void *buffer, int count, MPI_Datatype type)
{
    if (rank == 0)
        MPI_Send(buffer, count, type, 1, 0, WORLD);
    MPI_Recv(buffer, count, type, !rank, 0, WORLD, MPI_STATUS_IGNORE);
    if (rank == 1)
        MPI_Send(buffer, count, type, 0, 0, WORLD);
}

/* Each does its work twice. */

static void copy_on_device(int bytes)
{
    copy(other.at, one.at, bytes);
    copy(one.at, other.at, bytes);
}

static void copy_through_host(int bytes)
{
    for (int i = 0; i < 2; i++) {
        copy(host.at, one.at, bytes);
        copy(one.at, host.at, bytes);
    }
}

static void send_device(int bytes)
{
    ping_pong(one.at, bytes, MPI_BYTE);
}

static void send_rows(int bytes)
{
    ping_pong(one.at, bytes / ROW, rows);
}

static void send_host(int bytes)
{
    ping_pong(host.at, bytes, MPI_BYTE);
}

static void reduce_device(int bytes)
{
    for (int i = 0; i < 2; i++)
        MPI_Allreduce(one.at, other.at, bytes / 4, MPI_UNSIGNED, MPI_SUM, WORLD);
}

static int by_value(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median_time(void (*work)(int bytes), int bytes)
{
    double times[TIMINGS];
    int turns = bytes < 1 << 20 ? 20 : 1;
    for (int i = 0; i < TIMINGS; i++) {
        MPI_Barrier(WORLD);
        double start = MPI_Wtime();
        for (int turn = 0; turn < turns; turn++)
            work(bytes);
        times[i] = (MPI_Wtime() - start) / turns / 2;
    }
    qsort(times, TIMINGS, sizeof *times, by_value);
    return times[TIMINGS / 2];
}

static void time_host_messages(void)
{
    static const char *const names[] = {"heap", "mapped"};
    char *buffers[] = {allocate(8, 1), allocate(LARGEST, 1)};
    one = block_new(DEVICE, 8, 1);
    for (int i = 0; i < LENGTH(buffers); i++) {
        host.at = buffers[i];
        double best = 1;
        for (int turn = 0; turn < 100; turn++) {
            double seconds = median_time(send_host, 8);
            best = seconds < best ? seconds : best;
        }
        if (rank == 0)
            printf("%s %.3f us\n", names[i], best * 1e6);
        free(buffers[i]);
    }
    block_free(&one);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*work)(int bytes);
    } lines[] = {{"Memcpy, device to device", copy_on_device},
                 {"Memcpy, to the host and back", copy_through_host},
                 {"MPI_Send, device to device", send_device},
                 {"MPI_Send, rows of 64 bytes", send_rows},
                 {"MPI_Send, host to host", send_host},
                 {"MPI_Allreduce, device", reduce_device}};
    static const int sizes[] = {ROW, 16 << 10, 256 << 10, 4 << 20, LARGEST};
    int largest = argc > 1 ? (int)strtol(argv[1], NULL, 10) : LARGEST;
    start_mpi();
    CHECK_EQ(size, 2);
    if (argc > 1 && strcmp(argv[1], "host") == 0) {
        time_host_messages();
        return end_mpi();
    }
    MPI_Datatype row;
    MPI_Type_contiguous(ROW, MPI_BYTE, &row);
    MPI_Type_create_resized(row, 0, 2L * ROW, &rows);
    MPI_Type_commit(&rows);
    one = block_new(DEVICE, 2 * (size_t)largest, 1);
    other = block_new(DEVICE, largest, 2);
    host = block_new(HOST, largest, 3);
    for (int i = 0; i < LENGTH(lines); i++) {
        for (int k = 0; k < LENGTH(sizes) && sizes[k] <= largest; k++) {
            double seconds = median_time(lines[i].work, sizes[k]);
            if (rank == 0)
                printf("%-30s %10d B %11.2f us %8.2f GB/s\n", lines[i].name, sizes[k],
                       seconds * 1e6, sizes[k] / seconds / 1e9);
        }
    }
    MPI_Type_free(&row);
    MPI_Type_free(&rows);
    block_free(&host);
    block_free(&other);
    block_free(&one);
    return end_mpi();
}
