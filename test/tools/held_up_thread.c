/* A thread that is held up in the middle of a copy does not hold up the others. It touches a page
 * that it may not, and its signal handler waits until another thread has made its calls. */
/* test: ranks=1,2 SONDE_MCA_transport=shm SONDE_MCA_accelerator=null */
#include <mpi.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/mman.h>

#include "check.h"

enum { LONG = 64 * 1024, BYTES = 2 * LONG * sizeof(int) };

static int rank, *trap, plain[LONG];
static MPI_Comm ours, theirs;
static MPI_Datatype spaced;
static sem_t caught, released;

// NOLINTBEGIN(bugprone-signal-handler): the thread is in a copy, and holds no lock of libc's
static void hold_up(int signal)
{
    sem_post(&caught);
    sem_wait(&released);
    mprotect(trap, BYTES, PROT_READ | PROT_WRITE);
}
// NOLINTEND(bugprone-signal-handler)

static void *call(void *action)
{
    ((void (*)(void))action)();
    return NULL;
}

static void run_beside(void (*held)(void), void (*other)(void))
{
    pthread_t thread;
    CHECK(mprotect(trap, BYTES, PROT_NONE) == 0);
    CHECK(pthread_create(&thread, NULL, call, (void *)held) == 0);
    sem_wait(&caught);
    other();
    sem_post(&released);
    pthread_join(thread, NULL);
}

static void to_self(MPI_Comm comm, const void *out, int count, MPI_Datatype type, int *in)
{
    MPI_Sendrecv(out, count, type, rank, 0, in, count, MPI_INT, rank, 0, comm, MPI_STATUS_IGNORE);
}

/* What is held up */

static void short_message(void)
{
    to_self(theirs, trap, 2, MPI_INT, plain);
}

static void long_message(void)
{
    to_self(theirs, trap, LONG, MPI_INT, plain);
}

static void pack(void)
{
    int position = 0;
    MPI_Pack(trap, LONG, spaced, plain, sizeof plain, &position, theirs);
}

static void reduce(void)
{
    MPI_Reduce_local(trap, plain, LONG, MPI_INT, MPI_SUM);
}

static void send_spaced(void)
{
    MPI_Send(trap, LONG, spaced, 1, 0, theirs);
}

static void receive_spaced(void)
{
    MPI_Recv(trap, LONG, spaced, 1, 0, theirs, MPI_STATUS_IGNORE);
}

/* What goes on meanwhile */

static void exchange_on(MPI_Comm comm)
{
    int in = 0, out = 7;
    to_self(comm, &out, 1, MPI_INT, &in);
    CHECK_EQ(in, out);
}

static void messages(void)
{
    exchange_on(ours);
    exchange_on(theirs);
}

static void any_calls(void)
{
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_SELF, &comm);
    MPI_Comm_free(&comm);
    messages();
}

int main(int argc, char **argv)
{
    int provided, size;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Comm_dup(MPI_COMM_WORLD, &ours);
    MPI_Comm_dup(MPI_COMM_WORLD, &theirs);
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spaced);
    MPI_Type_commit(&spaced);
    trap = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    sem_init(&caught, 0, 0);
    sem_init(&released, 0, 0);
    signal(SIGSEGV, hold_up);

    /* A thread's first calls, and a communicator's, take the lock exclusively. */
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, call, (void *)messages) == 0);
    pthread_join(thread, NULL);
    messages();
    if (size == 1) { /* with no peer, nothing else asks for the exclusive lock meanwhile */
        run_beside(short_message, messages);
    } else if (rank == 0) {
        void (*const long_copies[])(void) = {long_message, pack, reduce, send_spaced,
                                             receive_spaced};
        for (int i = 0; i < LENGTH(long_copies); i++)
            run_beside(long_copies[i], any_calls);
        CHECK_EQ(trap[2 * LONG - 2], 9);
    } else {
        MPI_Recv(plain, LONG, MPI_INT, 0, 0, theirs, MPI_STATUS_IGNORE);
        plain[LONG - 1] = 9;
        MPI_Send(plain, LONG, MPI_INT, 0, 0, theirs);
    }
    MPI_Type_free(&spaced);
    MPI_Comm_free(&ours);
    MPI_Comm_free(&theirs);
    return MPI_Finalize();
}
