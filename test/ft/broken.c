/* Spawning, accepting and connecting on a communicator that is revoked or has a dead member. With
 * the argument "midway", the member dies while the children start. Each survivor prints "done". */
#include <mpi-ext.h>
#include <signal.h>
#include <stdbool.h>

#include "mpi/dpm/talk.h"

#define WORLD MPI_COMM_WORLD

static char *self, *child_arguments[] = {"child", NULL};

/* Only the root's counts are significant, so the others give some that would overrun their codes.
 */
enum { GARBAGE = 1 << 20 };

static void check_spawn_fails(MPI_Comm comm, int class, bool all_know_count)
{
    bool is_root = rank_in(comm) == 0;
    int count = is_root ? 2 : GARBAGE;
    MPI_Comm inter;
    int codes[3] = {0};
    CHECK_CLASS(MPI_Comm_spawn(self, child_arguments, count, MPI_INFO_NULL, 0, comm, &inter, codes),
                class);
    CHECK(inter == MPI_COMM_NULL);
    CHECK(codes[0] == MPI_ERR_SPAWN && codes[2] == 0);
    if (is_root || all_know_count)
        CHECK_EQ(codes[1], MPI_ERR_SPAWN);
}

static void check_all_fail(MPI_Comm comm, int class)
{
    check_spawn_fails(comm, class, false);

    MPI_Comm inter;
    bool is_root = rank_in(comm) == 0;
    int codes[4] = {0}, counts[] = {1, is_root ? 2 : GARBAGE};
    char *commands[] = {self, self}, **arguments[] = {child_arguments, child_arguments};
    MPI_Info infos[] = {MPI_INFO_NULL, MPI_INFO_NULL};
    CHECK_CLASS(
        MPI_Comm_spawn_multiple(2, commands, arguments, counts, infos, 0, comm, &inter, codes),
        class);
    CHECK(codes[0] == MPI_ERR_SPAWN && codes[3] == 0);
    if (is_root)
        CHECK_EQ(codes[2], MPI_ERR_SPAWN);
    CHECK(access("started", F_OK) != 0);

    char port[MPI_MAX_PORT_NAME];
    MPI_Open_port(MPI_INFO_NULL, port);
    CHECK_CLASS(MPI_Comm_accept(port, MPI_INFO_NULL, 0, comm, &inter), class);
    CHECK_CLASS(MPI_Comm_connect(port, MPI_INFO_NULL, 0, comm, &inter), class);
    MPI_Close_port(port);
}

/* The root has not heard of the trouble when it calls. */
static void break_beforehand(int rank)
{
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    MPIX_Comm_agree(WORLD, &(int){0});
    if (rank == 1)
        MPIX_Comm_revoke(comm);
    check_all_fail(comm, MPIX_ERR_REVOKED);
    MPIX_Comm_agree(WORLD, &(int){0});
    if (rank == 2)
        raise(SIGKILL);
    check_all_fail(WORLD, MPIX_ERR_PROC_FAILED);
}

static void break_midway(int rank)
{
    char pid[16];
    snprintf(pid, sizeof pid, "%d", getpid());
    MPI_Bcast(pid, sizeof pid, MPI_CHAR, 2, WORLD);
    if (rank == 0)
        setenv("TEST_VICTIM", pid, 1);
    check_spawn_fails(WORLD, MPIX_ERR_PROC_FAILED, true);
}

static int be_child(void)
{
    fclose(fopen("started", "w"));
    const char *victim = getenv("TEST_VICTIM");
    if (victim) {
        kill((pid_t)strtol(victim, NULL, 10), SIGKILL);
        usleep(200 * 1000);
    }
    MPI_Init(NULL, NULL);
    return MPI_Finalize();
}

int main(int argc, char **argv)
{
    self = argv[0];
    if (argc > 1 && strcmp(argv[1], "child") == 0)
        return be_child();
    MPI_Init(NULL, NULL);
    return_errors();
    if (argc > 1)
        break_midway(rank_in(WORLD));
    else
        break_beforehand(rank_in(WORLD));
    puts("done");
    return MPI_Finalize();
}
