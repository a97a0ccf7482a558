/* Every pair calls at the same moment, and keeps one connection and the order of its messages. */
/* test: ranks=2,5 SONDE_MCA_transport=tcp */
#include <fcntl.h>

#include "sockets.h"

enum { MESSAGES = 60, LONGEST = 40000 };

static int rank, size;

/* A barrier through files, which makes no connection and no progress. */
static void meet(const char *point)
{
    char name[64];
    snprintf(name, sizeof name, "%s-%d", point, rank);
    close(creat(name, 0600));
    for (int other = 0; other < size; other++) {
        snprintf(name, sizeof name, "%s-%d", point, other);
        while (access(name, F_OK) != 0)
            usleep(1000);
    }
}

static int length_of(int number)
{
    return number % 7 == 6 ? LONGEST : 1 + number;
}

int main(void)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    CHECK_EQ(count_connections(), 0);
    meet("counted");

    int *out = allocate(MESSAGES + LONGEST, sizeof *out), *in = allocate(LONGEST, sizeof *in);
    MPI_Request *sends = allocate((size_t)MESSAGES * size, sizeof *sends);
    for (int i = 0; i < MESSAGES + LONGEST; i++)
        out[i] = i;
    for (int number = 0; number < MESSAGES; number++) {
        for (int to = 0; to < size; to++)
            MPI_Isend(out + number, length_of(number), MPI_INT, to, number, WORLD,
                      &sends[number * size + to]);
        if (number == 2)
            meet("called");
        if (number > 2) /* so that some are sent before the handshake, and some after */
            make_progress(WORLD);
    }
    for (int number = 0; number < MESSAGES; number++) {
        for (int from = 0; from < size; from++) {
            MPI_Status status;
            MPI_Recv(in, LONGEST, MPI_INT, from, MPI_ANY_TAG, WORLD, &status);
            CHECK_EQ(status.MPI_TAG, number);
            CHECK(memcmp(in, out + number, length_of(number) * sizeof *in) == 0);
        }
    }
    MPI_Waitall(MESSAGES * size, sends, MPI_STATUSES_IGNORE);
    while (count_connections() > size - 1)
        make_progress(WORLD);
    CHECK_EQ(count_connections(), size - 1);
    free(out), free(in), free(sends);
    return MPI_Finalize();
}
