/* Long messages arrive, silently, whatever a seccomp filter does to cross-memory attach.
 * The arguments say who is filtered (nobody, all, one), from when (start, midway), and what the
 * filter does (errno, kill, trap). */
/* test: ranks=2 args=nobody,start,errno */
/* test: ranks=2 args=nobody,start,errno SONDE_MCA_smsc=^cma */
/* test: ranks=2 args=nobody,start,errno SONDE_MCA_btl_vader_single_copy_mechanism=none */
/* test: ranks=2 args=all,start,allow */
/* test: ranks=2 args=all,start,errno */
/* test: ranks=2 args=all,start,kill */
/* test: ranks=2 args=all,start,trap */
/* test: ranks=3 args=one,start,errno */
/* test: ranks=3 args=one,start,kill */
/* test: ranks=2 args=all,midway,errno */
/* test: ranks=2 args=all,midway,kill */
/* test: ranks=3 args=one,midway,errno */
/* test: ranks=3 args=one,midway,kill */
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/wait.h>

#include "filter.h"
#include "opal/registry/registry.h"
#include "opal/util/counter.h"

enum { WORDS = 1 << 18 };

static volatile sig_atomic_t disturbances;
static long ptracer;

/* Takes the place of the C library's, to see whom the plugin admits even where there is no Yama. */
int prctl(int option, ...)
{
    va_list arguments;
    va_start(arguments, option);
    long first = va_arg(arguments, long), second = va_arg(arguments, long);
    va_end(arguments);
    if (option == PR_SET_PTRACER)
        ptracer = first;
    return syscall(SYS_prctl, option, first, second, 0L, 0L);
}

static void on_signal(int number)
{
    disturbances++;
}

static void on_fork(void)
{
    disturbances++;
}

static uint64_t single_copy_bytes(void)
{
    return opal_counter_named("transport_shm_single_copy_bytes", OPAL_COUNTER_TOTAL, "")->value;
}

/* Each rank sends a rendezvous message to the next. Returns whether a single copy was used. */
static bool pass_round(int round)
{
    int rank, size;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int left = (rank + size - 1) % size, right = (rank + 1) % size;
    uint64_t *out = allocate(WORDS, sizeof *out), *in = allocate(WORDS, sizeof *in);
    for (int i = 0; i < WORDS; i++)
        out[i] = opal_mix(round * size + rank, i);
    uint64_t before = single_copy_bytes();
    MPI_Sendrecv(out, WORDS, MPI_UINT64_T, right, 0, in, WORDS, MPI_UINT64_T, left, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < WORDS; i++)
        CHECK(in[i] == opal_mix(round * size + left, i));
    free(out);
    free(in);
    MPI_Barrier(MPI_COMM_WORLD);
    return single_copy_bytes() > before;
}

static bool uses_shm(void)
{
    return strcmp(opal_registry_component(OPAL_TRANSPORT, 0)->name, "shm") == 0;
}

int main(int count, char **arguments)
{
    CHECK_EQ(count, 4);
    const char *who = arguments[1], *action = arguments[3], *rank = getenv("PMI_RANK");
    CHECK(rank);
    bool filtered = strcmp(who, "all") == 0 || (strcmp(who, "one") == 0 && strcmp(rank, "1") == 0);
    bool midway = strcmp(arguments[2], "midway") == 0;
    bool refused = filtered && strcmp(action, "allow") != 0;
    bool turned_off =
        getenv("SONDE_MCA_smsc") || getenv("SONDE_MCA_btl_vader_single_copy_mechanism");
    signal(SIGCHLD, on_signal);
    signal(SIGSYS, on_signal);
    pthread_atfork(on_fork, NULL, NULL);

    if (filtered && !midway)
        install_filter(action, SYS_process_vm_readv, SYS_process_vm_writev, false);
    MPI_Init(NULL, NULL);
    bool opens = !turned_off && (midway || !refused);
    CHECK_EQ(opal_registry_ops(OPAL_SMSC) != NULL, opens);
    CHECK_EQ(ptracer, opens ? getppid() : 0);
    bool all_may_copy = opens && uses_shm() && (midway || strcmp(who, "one") != 0);
    bool copied = pass_round(0);
    CHECK(opens ? copied || !all_may_copy : !copied);

    if (filtered && midway)
        install_filter(action, SYS_process_vm_readv, SYS_process_vm_writev, false);
    for (int round = 1; round < 4; round++)
        CHECK(!pass_round(round) || !refused);
    MPI_Finalize();

    CHECK_EQ(disturbances, 0);
    CHECK(waitpid(-1, NULL, WNOHANG | __WALL) < 0 && errno == ECHILD);
    return 0;
}
