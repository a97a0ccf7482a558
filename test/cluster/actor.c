/* What the tests on several hosts run. The first argument names the part, which the rest belong to.
 */
#include <arpa/inet.h>
#include <mpi.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/wait.h>

#include "check.h"
#include "opal/util/counter.h"

enum { LONG = 1 << 20, JOIN_PORT = 7000, NAP_US = 10000 };

static int rank, size;
static char **words;

static uint64_t counter(const char *name)
{
    return opal_counter_read(opal_counter_named(name, OPAL_COUNTER_TOTAL, ""));
}

static int attribute(int key)
{
    int *value, found;
    MPI_Comm_get_attr(MPI_COMM_WORLD, key, &value, &found);
    return found ? *value : -1;
}

static void say_where(void)
{
    char host[MPI_MAX_PROCESSOR_NAME];
    MPI_Get_processor_name(host, &(int){0});
    printf("%d %s app=%d universe=%d\n", rank, host, attribute(MPI_APPNUM),
           attribute(MPI_UNIVERSE_SIZE));
}

/* Every pair of processes talks, and then all together. */
static void mingle(MPI_Comm comm)
{
    int own, count, sum;
    MPI_Comm_rank(comm, &own);
    MPI_Comm_size(comm, &count);
    for (int distance = 1; distance < count; distance++) {
        int from = (own + count - distance) % count, word = own;
        MPI_Sendrecv_replace(&word, 1, MPI_INT, (own + distance) % count, 0, from, 0, comm,
                             MPI_STATUS_IGNORE);
        CHECK_EQ(word, from);
    }
    MPI_Allreduce(&own, &sum, 1, MPI_INT, MPI_SUM, comm);
    CHECK_EQ(sum, count * (count - 1) / 2);
}

static void mingle_and_part(MPI_Comm inter)
{
    MPI_Comm merged;
    MPI_Intercomm_merge(inter, 0, &merged);
    mingle(merged);
    MPI_Comm_free(&merged);
    MPI_Comm_disconnect(&inter);
}

static void talk(void)
{
    mingle(MPI_COMM_WORLD);
    say_where();
}

/* spawn [KEY VALUE] */
static void spawn(void)
{
    MPI_Comm inter;
    MPI_Info info;
    MPI_Info_create(&info);
    if (words[2])
        MPI_Info_set(info, words[2], words[3]);
    MPI_Comm_get_parent(&inter);
    if (inter == MPI_COMM_NULL)
        MPI_Comm_spawn(words[0], (char *[]){"spawn", NULL}, 2, info, size - 1, MPI_COMM_WORLD,
                       &inter, MPI_ERRCODES_IGNORE);
    else
        say_where();
    MPI_Info_free(&info);
    mingle_and_part(inter);
}

/* The first child still runs when the second is placed. */
static void spawn_twice(void)
{
    MPI_Comm inter[2];
    MPI_Comm_get_parent(&inter[0]);
    if (inter[0] != MPI_COMM_NULL) {
        say_where();
        mingle_and_part(inter[0]);
        return;
    }
    for (int i = 0; i < LENGTH(inter); i++)
        MPI_Comm_spawn(words[0], words + 1, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &inter[i],
                       MPI_ERRCODES_IGNORE);
    for (int i = 0; i < LENGTH(inter); i++)
        mingle_and_part(inter[i]);
}

static int spawn_on(const char *host, char *command, char **arguments, MPI_Comm *inter)
{
    MPI_Info infos[2];
    MPI_Info_create(&infos[0]);
    MPI_Info_create(&infos[1]);
    MPI_Info_set(infos[0], "soft", "0");
    MPI_Info_set(infos[1], "host", host);
    int error = MPI_Comm_spawn_multiple(2, (char *[]){words[0], command},
                                        (char **[]){arguments, arguments}, (int[]){1, 1}, infos, 0,
                                        MPI_COMM_WORLD, inter, MPI_ERRCODES_IGNORE);
    MPI_Info_free(&infos[0]);
    MPI_Info_free(&infos[1]);
    return error;
}

/* Spawns on h2 that cannot start are errors. The last child starts, and then dies. */
static void spawn_badly(void)
{
    MPI_Comm inter;
    char *arguments[] = {"bad_spawns", ":", "", "-n", NULL};
    MPI_Comm_get_parent(&inter);
    if (inter != MPI_COMM_NULL) {
        for (int i = 1; arguments[i]; i++)
            CHECK_TEXT(words[i + 1], arguments[i]);
        say_where();
        MPI_Barrier(inter);
        raise(SIGKILL);
    }
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    CHECK_CLASS(spawn_on("h2", "./absent", arguments, &inter), MPI_ERR_SPAWN);
    CHECK_CLASS(spawn_on("h2", "true", arguments, &inter), MPI_ERR_SPAWN);
    CHECK_CLASS(spawn_on("h2:none", words[0], arguments, &inter), MPI_ERR_SPAWN);
    CHECK_CLASS(spawn_on("nowhere", words[0], arguments, &inter), MPI_ERR_SPAWN);
    CHECK_EQ(spawn_on("h2", words[0], arguments, &inter), MPI_SUCCESS);
    MPI_Barrier(inter);
    pause();
}

static void run_singleton(void)
{
    if (rank == size - 1) {
        char command[4096];
        snprintf(command, sizeof command, "'%s' talk", words[0]);
        CHECK_EQ(system(command), 0);
    }
    mingle(MPI_COMM_WORLD);
}

static void look_up_name(void)
{
    char port[MPI_MAX_PORT_NAME], found[MPI_MAX_PORT_NAME];
    if (rank == 0) {
        MPI_Open_port(MPI_INFO_NULL, port);
        MPI_Publish_name("a service", MPI_INFO_NULL, port);
    }
    MPI_Bcast(port, sizeof port, MPI_CHAR, 0, MPI_COMM_WORLD);
    MPI_Lookup_name("a service", MPI_INFO_NULL, found);
    CHECK_TEXT(found, port);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
        MPI_Unpublish_name("a service", MPI_INFO_NULL, port);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    CHECK_CLASS(MPI_Lookup_name("a service", MPI_INFO_NULL, found), MPI_ERR_NAME);
}

/* Two jobs, which share files */

static void write_port(const char *file, const char *port)
{
    FILE *stream = fopen("port.new", "w");
    CHECK(stream && fputs(port, stream) >= 0 && fclose(stream) == 0);
    CHECK_EQ(rename("port.new", file), 0);
}

static void read_port(const char *file, char port[MPI_MAX_PORT_NAME])
{
    FILE *stream;
    while (!(stream = fopen(file, "r")))
        usleep(NAP_US);
    CHECK(fgets(port, MPI_MAX_PORT_NAME, stream));
    fclose(stream);
}

static void serve(void)
{
    char port[MPI_MAX_PORT_NAME], closed[MPI_MAX_PORT_NAME];
    if (rank == 0) {
        MPI_Open_port(MPI_INFO_NULL, port);
        MPI_Open_port(MPI_INFO_NULL, closed);
        MPI_Close_port(closed);
        write_port("closed", closed);
        write_port("open", port);
    }
    MPI_Comm inter;
    MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &inter);
    if (words[2]) { /* the caller dies without a word */
        MPI_Comm_set_errhandler(inter, MPI_ERRORS_RETURN);
        CHECK(MPI_Recv(NULL, 0, MPI_INT, 0, 0, inter, MPI_STATUS_IGNORE) != MPI_SUCCESS);
        return;
    }
    mingle_and_part(inter);
}

static void call(void)
{
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm inter;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    read_port("closed", port);
    CHECK_CLASS(MPI_Comm_connect(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &inter), MPI_ERR_PORT);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
    read_port("open", port);
    MPI_Comm_connect(port, MPI_INFO_NULL, size - 1, MPI_COMM_WORLD, &inter);
    if (words[2]) {
        sleep(1);
        raise(SIGKILL);
    }
    mingle_and_part(inter);
}

/* The side with a further argument listens at the address. */
static void join(void)
{
    struct sockaddr_in where = {.sin_family = AF_INET, .sin_port = htons(JOIN_PORT)};
    where.sin_addr.s_addr = inet_addr(words[2]);
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    if (words[3]) {
        CHECK(bind(fd, (struct sockaddr *)&where, sizeof where) == 0 && listen(fd, 1) == 0);
        fd = accept(fd, NULL, NULL);
    }
    while (!words[3] && connect(fd, (struct sockaddr *)&where, sizeof where) != 0)
        usleep(NAP_US);
    MPI_Comm inter;
    MPI_Comm_join(fd, &inter);
    mingle_and_part(inter);
}

/* Collectives */

static void go_through_leaders(void)
{
    MPI_Comm host;
    int local_rank, *values = allocate(LONG, sizeof(int)), *all = allocate(size, sizeof(int));
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_rank(host, &local_rank);
    uint64_t before = counter("transport_tcp_bytes");
    MPI_Allgather(&rank, 1, MPI_INT, all, 1, MPI_INT, MPI_COMM_WORLD);
    CHECK_EQ(all[size - 1], size - 1);
    for (int count = 1; count <= LONG; count *= 1024) {
        values[count - 1] = 1;
        MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        MPI_Bcast(values, count, MPI_INT, 0, MPI_COMM_WORLD);
        CHECK_EQ(values[count - 1], size);
        MPI_Barrier(MPI_COMM_WORLD);
        if (count < LONG) /* every rank carries a slice of a long one */
            CHECK_EQ(counter("transport_tcp_bytes") > before, local_rank == 0);
    }
    free(values);
    free(all);
}

/* Trouble */

static void announce_readiness(void)
{
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
        write_port("ready", "");
}

/* A child disconnects and waits. The parent ends some time after the file "lost" has appeared. */
static void outlive_child(void)
{
    MPI_Comm inter;
    MPI_Comm_get_parent(&inter);
    bool is_child = inter != MPI_COMM_NULL;
    if (!is_child)
        MPI_Comm_spawn(words[0], words + 1, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &inter,
                       MPI_ERRCODES_IGNORE);
    MPI_Comm_disconnect(&inter);
    if (is_child) {
        char port[MPI_MAX_PORT_NAME];
        MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
        MPI_Lookup_name("none", MPI_INFO_NULL,
                        port); /* so mpirun has heard all that we have said */
        announce_readiness();
        pause();
    }
    while (access("lost", F_OK) != 0)
        usleep(NAP_US);
    usleep(50 * NAP_US);
    puts("survived");
}

static void wait_for_ever(void)
{
    announce_readiness();
    MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void stream_for_ever(void)
{
    announce_readiness();
    for (char *bytes = allocate(LONG, 1);;)
        MPI_Sendrecv_replace(bytes, LONG, MPI_CHAR, size - 1 - rank, 0, size - 1 - rank, 0,
                             MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void compute_for_ever(void)
{
    announce_readiness();
    pause();
}

/* The last rank reads nothing for so many seconds, while the first fills the sockets. */
static void keep_busy(void)
{
    enum { MESSAGES = 512, BYTES = 60000 };
    static char bytes[BYTES];
    mingle(MPI_COMM_WORLD);
    if (rank == size - 1)
        sleep(strtol(words[2], NULL, 10));
    for (int i = 0; i < MESSAGES; i++) {
        if (rank == 0)
            MPI_Send(bytes, BYTES, MPI_CHAR, size - 1, 0, MPI_COMM_WORLD);
        if (rank == size - 1)
            MPI_Recv(bytes, BYTES, MPI_CHAR, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
}

static void end_badly(void)
{
    MPI_Barrier(MPI_COMM_WORLD);
    if (strcmp(words[2], "all_abort") == 0 || (rank == size - 1 && strcmp(words[2], "abort") == 0))
        MPI_Abort(MPI_COMM_WORLD, 7);
    if (rank == size - 1 && strcmp(words[2], "kill") == 0)
        raise(SIGKILL);
    if (rank == size - 1 && strcmp(words[2], "exit") == 0)
        exit(0);
    MPI_Finalize();
    exit(rank == size - 1 ? 5 : 0);
}

static const struct {
    const char *name;
    void (*play)(void);
} parts[] = {
    {"talk", talk},
    {"spawn", spawn},
    {"spawn_twice", spawn_twice},
    {"bad_spawns", spawn_badly},
    {"system", run_singleton},
    {"names", look_up_name},
    {"serve", serve},
    {"call", call},
    {"join", join},
    {"leaders", go_through_leaders},
    {"outlive", outlive_child},
    {"wait", wait_for_ever},
    {"stream", stream_for_ever},
    {"compute", compute_for_ever},
    {"busy", keep_busy},
    {"end", end_badly},
};

/* A session comes and goes first, so that MPI_Init publishes after others have asked. */
static void meet_in_session(void)
{
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "cluster", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    mingle(comm);
    MPI_Comm_free(&comm);
    MPI_Group_free(&group);
    MPI_Session_finalize(&session);
}

int main(int count, char **arguments)
{
    words = arguments;
    if (strcmp(words[1], "talk") == 0)
        meet_in_session();
    MPI_Init(&count, &arguments);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int part = 0;
    while (strcmp(parts[part].name, words[1]) != 0)
        CHECK(++part < LENGTH(parts));
    parts[part].play();
    return MPI_Finalize();
}
