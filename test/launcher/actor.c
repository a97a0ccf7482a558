/* A rank for the launcher's tests. "actor SCENE [ARGUMENT...]" plays one of the scenes below. */
#include <mpi-ext.h>
#include <mpi.h>
#include <sched.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "check.h"

static char *self, **arguments;
static int rank, size;

static int number(int index)
{
    return (int)strtol(arguments[index], NULL, 10);
}

static void init(void)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
}

static int attribute(int key)
{
    int *value, found;
    MPI_Comm_get_attr(MPI_COMM_WORLD, key, &value, &found);
    return found ? *value : -1;
}

static void check_sum(MPI_Comm comm)
{
    int one = 1, sum, members;
    MPI_Comm_size(comm, &members);
    MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, comm);
    CHECK_EQ(sum, members);
}

static void hello(void)
{
    init();
    check_sum(MPI_COMM_WORLD);
    printf("rank %d of %d app %d universe %d\n", rank, size, attribute(MPI_APPNUM),
           attribute(MPI_UNIVERSE_SIZE));
    MPI_Finalize();
}

static void use_session(void)
{
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "actor", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    check_sum(comm);
    MPI_Group_free(&group);
    MPI_Comm_disconnect(&comm);
    MPI_Session_finalize(&session);
}

static void sessions(void)
{
    use_session();
    hello();
    for (int round = 0; round < 3; round++)
        use_session();
}

/* Nobody else has started MPI when this session ends. */
static void lone_session(void)
{
    MPI_Session session;
    const char *launched_as = getenv("PMI_RANK");
    CHECK(launched_as);
    if (strcmp(launched_as, "0") == 0) {
        MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
        MPI_Session_finalize(&session);
        CHECK_EQ(fclose(fopen("done", "w")), 0);
    }
    while (access("done", F_OK) != 0)
        usleep(1000);
    hello();
}

static void end_as(const char *how, int code)
{
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    puts("a whole line");
    printf("last words");
    if (strcmp(how, "abort") == 0)
        MPI_Abort(MPI_COMM_WORLD, code);
    if (strcmp(how, "signal") == 0) {
        signal(code, SIG_DFL);
        raise(code);
    }
    fflush(stdout);
    _exit(code);
}

/* fail RANK HOW CODE, where -1 is every rank. */
static void fail(void)
{
    init();
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == number(0) || number(0) < 0)
        end_as(arguments[1], number(2));
    MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void fail_late(void)
{
    hello();
    if (rank == 1)
        exit(3);
    usleep(400 * 1000);
    puts("finished");
}

static void hang(void)
{
    init();
    MPI_Barrier(MPI_COMM_WORLD);
    puts("ready");
    fflush(stdout);
    MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static volatile sig_atomic_t told_to_stop;

static void note_signal(int unused)
{
    told_to_stop = 1;
}

/* It needs longer than a failure would allow, and the launcher for MPI_Finalize. */
static void checkpoint(void)
{
    init();
    signal(SIGTERM, note_signal);
    MPI_Barrier(MPI_COMM_WORLD);
    puts("ready");
    for (int all = 0; !all; usleep(1000))
        MPI_Allreduce(&(int){told_to_stop}, &all, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
    usleep(1200 * 1000);
    MPI_Finalize();
    puts("saved");
}

static void run_command(void)
{
    init();
    pid_t child = fork();
    if (child == 0)
        exit(0);
    CHECK_EQ(waitpid(child, NULL, 0), child);
    CHECK_EQ(system(arguments[0]), 0); /* NOLINT(cert-env33-c): that is the test */
    check_sum(MPI_COMM_WORLD);
    MPI_Finalize();
}

/* Rank 1 dies, and the others learn of it. */
static void survive(void)
{
    init();
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    if (rank == 1)
        end_as(arguments[0], number(1));
    CHECK_CLASS(MPI_Recv(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE),
                MPIX_ERR_PROC_FAILED);
    MPI_Finalize();
    puts("survived");
}

static int spawn(const char *command, char **words, int count, MPI_Info info, MPI_Comm *children)
{
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    return MPI_Comm_spawn(command, words, count, info, 0, MPI_COMM_SELF, children,
                          MPI_ERRCODES_IGNORE);
}

static void part(MPI_Comm *comm)
{
    CHECK_EQ(MPI_Barrier(*comm), MPI_SUCCESS);
    CHECK_EQ(MPI_Comm_disconnect(comm), MPI_SUCCESS);
}

static void child(void)
{
    MPI_Comm parent;
    init();
    MPI_Comm_get_parent(&parent);
    part(&parent);
    MPI_Finalize();
}

static void late_child(void)
{
    cpu_set_t cpus;
    child();
    usleep(200 * 1000);
    CHECK_EQ(sched_getaffinity(0, sizeof cpus, &cpus), 0);
    printf("child %d of %d on %d processors\n", rank, size, CPU_COUNT(&cpus));
}

/* parent SCENE [ARGUMENT...] */
static void parent(void)
{
    MPI_Comm children;
    init();
    if (rank == 0) {
        CHECK_EQ(spawn(self, arguments, 2, MPI_INFO_NULL, &children), MPI_SUCCESS);
        MPI_Comm_set_errhandler(children, MPI_ERRORS_ARE_FATAL);
        part(&children);
    }
    MPI_Finalize();
}

static void bereaved_parent(void)
{
    MPI_Comm children;
    init();
    char *words[] = {"survive", "signal", "9", NULL};
    CHECK_EQ(spawn(self, words, 2, MPI_INFO_NULL, &children), MPI_SUCCESS);
    MPI_Comm_set_errhandler(children, MPI_ERRORS_RETURN);
    CHECK_CLASS(MPI_Recv(NULL, 0, MPI_INT, 1, 0, children, MPI_STATUS_IGNORE),
                MPIX_ERR_PROC_FAILED);
    MPI_Finalize();
    puts("survived");
}

/* parted_child HOW CODE */
static void parted_child(void)
{
    MPI_Comm parent;
    init();
    MPI_Comm_get_parent(&parent);
    int pid = getpid(), pids[2];
    MPI_Allgather(&pid, 1, MPI_INT, pids, 0, MPI_INT, parent);
    part(&parent);
    if (rank == 1)
        end_as(arguments[0], number(1));
    pause();
}

static void outlive_children(void)
{
    MPI_Comm children;
    int pids[2];
    init();
    CHECK_EQ(spawn(self, arguments, 2, MPI_INFO_NULL, &children), MPI_SUCCESS);
    MPI_Allgather(NULL, 0, MPI_INT, pids, 1, MPI_INT, children);
    part(&children);
    while (kill(pids[0], 0) == 0 || kill(pids[1], 0) == 0)
        usleep(10 * 1000);
    MPI_Finalize();
    puts("survived");
}

static void leave_session_open(void)
{
    MPI_Session session;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    hello();
}

static void bad_spawns(void)
{
    MPI_Comm children;
    init();
    char *one_stays[] = {"-c", "[ $PMI_RANK = 1 ] && exit 0; sleep 100 & wait", NULL};
    CHECK_CLASS(spawn("./missing", NULL, 2, MPI_INFO_NULL, &children), MPI_ERR_SPAWN);
    CHECK_CLASS(spawn("false", NULL, 1, MPI_INFO_NULL, &children), MPI_ERR_SPAWN);
    CHECK_CLASS(spawn("sh", one_stays, 2, MPI_INFO_NULL, &children), MPI_ERR_SPAWN);
    CHECK_EQ(spawn(self, (char *[]){"child", NULL}, 1, MPI_INFO_NULL, &children), MPI_SUCCESS);
    part(&children);
    MPI_Finalize();
}

int main(int count, char **words)
{
    static const struct {
        const char *name;
        void (*play)(void);
    } scenes[] = {
        {"hello", hello},
        {"sessions", sessions},
        {"session", use_session},
        {"lone_session", lone_session},
        {"fail", fail},
        {"fail_late", fail_late},
        {"hang", hang},
        {"checkpoint", checkpoint},
        {"run_command", run_command},
        {"survive", survive},
        {"child", child},
        {"late_child", late_child},
        {"parent", parent},
        {"bereaved_parent", bereaved_parent},
        {"parted_child", parted_child},
        {"outlive_children", outlive_children},
        {"open_session", leave_session_open},
        {"bad_spawns", bad_spawns},
    };
    CHECK(count >= 2);
    self = words[0];
    arguments = words + 2;
    for (int i = 0; i < LENGTH(scenes); i++) {
        if (strcmp(words[1], scenes[i].name) == 0) {
            scenes[i].play();
            return 0;
        }
    }
    check_failed(__FILE__, __LINE__, "the scene exists");
}
