/* Loops of spawns and of connections. The arguments are a form, the rounds and the children.
 * The form "flat" also prints the memory of the parent and the launcher, early and late. */
#include <dirent.h>
#include <malloc.h>

#include "mpi/dpm/talk.h"

static void spawn_rounds(char *program, MPI_Comm comm, int rounds, int count)
{
    for (MPI_Comm children; rounds > 0; rounds--) {
        MPI_Comm_spawn(program, MPI_ARGV_NULL, count, MPI_INFO_NULL, 0, comm, &children,
                       MPI_ERRCODES_IGNORE);
        CHECK_EQ(remote_size_of(children), count);
        MPI_Barrier(children);
        talk_and_disconnect(children);
    }
}

static void connect_rounds(int rounds)
{
    int rank = rank_in(MPI_COMM_WORLD);
    MPI_Comm half, inter;
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, 0, &half);
    for (int round = 0; round < rounds; round++) {
        char port[MPI_MAX_PORT_NAME] = "";
        int server = round % 2;
        if (rank == server)
            MPI_Open_port(MPI_INFO_NULL, port);
        MPI_Bcast(port, sizeof port, MPI_CHAR, server, MPI_COMM_WORLD);
        (rank % 2 == server ? MPI_Comm_accept : MPI_Comm_connect)(port, MPI_INFO_NULL, 0, half,
                                                                  &inter);
        talk_and_disconnect(inter);
        if (rank == server)
            MPI_Close_port(port);
    }
    MPI_Comm_free(&half);
}

static int count_descriptors(pid_t pid)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd", pid);
    DIR *folder = opendir(path);
    CHECK(folder);
    int count = 0;
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

/* Adds up the numbers after a label in a file of /proc, or counts the lines that have it. */
static long scan(pid_t pid, const char *file, const char *label, int counting)
{
    char line[4096];
    snprintf(line, sizeof line, "/proc/%d/%s", pid, file);
    FILE *stream = fopen(line, "r");
    CHECK(stream);
    long total = 0;
    while (fgets(line, sizeof line, stream))
        if (strstr(line, label))
            total += counting ? 1 : strtol(line + strlen(label), NULL, 10);
    fclose(stream);
    return total;
}

typedef struct holdings {
    long descriptors, shared_mappings, launchers_descriptors;
} holdings;

static holdings count_holdings(void)
{
    return (holdings){count_descriptors(getpid()), scan(getpid(), "maps", "-s ", 1),
                      count_descriptors(getppid())};
}

static void spawns_give_everything_back(char *program, int rounds, int count)
{
    holdings before = count_holdings();
    spawn_rounds(program, MPI_COMM_SELF, rounds, count);
    CHECK_EQ(count_holdings().shared_mappings, before.shared_mappings);
    /* The last children have yet to end, and their farewells to arrive. */
    for (double end = MPI_Wtime() + 60;; usleep(1000)) {
        holdings after = count_holdings();
        if (after.descriptors <= before.descriptors &&
            after.shared_mappings <= before.shared_mappings &&
            after.launchers_descriptors <= before.launchers_descriptors)
            break;
        CHECK(MPI_Wtime() < end);
        MPI_Iprobe(0, 0, MPI_COMM_WORLD, &(int){0}, MPI_STATUS_IGNORE);
    }
    printf("heap_kib=%zu launcher_kib=%ld\n", mallinfo2().uordblks / 1024,
           scan(getppid(), "status", "RssAnon:", 0));
}

int main(int argc, char **argv)
{
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &(int){0});
    MPI_Comm parent;
    MPI_Comm_get_parent(&parent);
    if (parent != MPI_COMM_NULL) {
        MPI_Barrier(parent);
        talk_and_disconnect(parent);
        return MPI_Finalize();
    }
    CHECK_EQ(argc, 4);
    const char *form = argv[1];
    int rounds = (int)strtol(argv[2], NULL, 10), count = (int)strtol(argv[3], NULL, 10);
    if (strcmp(form, "flat") == 0) {
        if (getenv("TEST_SPANS_HOSTS")) /* the first opens the network, and starts a daemon */
            spawn_rounds(argv[0], MPI_COMM_SELF, 10, count);
        spawns_give_everything_back(argv[0], 10, count);
        spawns_give_everything_back(argv[0], rounds, count);
    } else if (strcmp(form, "connect") == 0) {
        connect_rounds(rounds);
    } else {
        MPI_Comm comm = strcmp(form, "self") == 0 ? MPI_COMM_SELF : MPI_COMM_WORLD;
        spawn_rounds(argv[0], comm, rounds, count);
    }
    return MPI_Finalize();
}
