/* mpirun --relay: the parent of one rank of a job that another launcher runs. */
#include "ompi/tools/mpirun/daemon/relay.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "ompi/tools/mpirun/cli/options.h"
#include "ompi/tools/mpirun/daemon/family.h"
#include "ompi/tools/mpirun/daemon/stall.h"
#include "ompi/tools/mpirun/daemon/start.h"
#include "ompi/tools/mpirun/placement/placement.h"
#include "opal/oob/connection.h"
#include "opal/oob/network.h"
#include "opal/pmi/wire.h"
#include "opal/progress/event.h"
#include "opal/progress/lock.h"
#include "opal/progress/wait.h"
#include "opal/util/hex.h"
#include "opal/util/message.h"

enum {
    EXIT_MS = 200,      /* from the end of an MPI process's connection to its status */
    TERMINATE_MS = 800, /* for a rank that has been told to end */
    WAITING_MS = 1000,  /* a start that takes longer may be waiting for a rank that has left */
    ENDING_MS = 2000,
    REPORT_MS = 5000,
    NS_PER_MS = 1000000,
};

static relay_brief brief;
static job_rank rank;
static int dismissed; /* the signal with which the launcher ends the job, or 0 */
static bool orphaned; /* mpirun is gone or out of reach */
static opal_connection *report;
static int signal_socket;

/* The MPI process, which says when it opens and closes MPI, and why it aborts. */
static struct {
    int listener, fd;
    opal_watch *watch, *patience;
    bool has_met;
    struct evbuffer *input;
    int status;
    char *last_words;
} client = {.fd = -1};

/* The loop */

static void (*signal_handler)(int signal, bool from_terminal);
static int signal_fd;

static void read_signals(void *context, int events)
{
    struct signalfd_siginfo signal;
    while (read(signal_fd, &signal, sizeof signal) == sizeof signal)
        signal_handler((int)signal.ssi_signo, signal.ssi_code == SI_KERNEL);
}

void relay_watch_signals(const sigset_t *set, void (*handle)(int signal, bool from_terminal))
{
    opal_lock_mutex();
    signal_handler = handle;
    signal_fd = signalfd(-1, set, SFD_CLOEXEC | SFD_NONBLOCK);
    if (signal_fd < 0)
        opal_fatal("mpirun cannot wait for signals: %s.", strerror(errno));
    opal_watch_set(opal_watch_new(signal_fd, read_signals, NULL), OPAL_READABLE, 0);
}

void relay_wait_while(bool (*condition)(void), long milliseconds)
{
    int64_t end = opal_now() + milliseconds * NS_PER_MS;
    opal_waiter waiter = {.idler = true};
    while (condition() && (!milliseconds || (waiter.nap = end - opal_now()) > 0))
        opal_wait(&waiter);
}

/* Hearing the rank */

/* Each of these is sent at most once, and nothing waits for it. */
static void mention(relay_news news)
{
    static opal_connection *couriers[RELAY_MET + 1];
    relay_message oob_message = {.news = news, .rank = rank.number};
    if (news == RELAY_PRESENT)
        oob_message.listener = opal_service_open_heartbeat(RELAY_SUBJECT);
    if (!couriers[news])
        couriers[news] = opal_connection_send(&brief.listener, RELAY_SUBJECT, &oob_message,
                                              sizeof oob_message, NULL, NULL);
}

/* Under PMI-1, even a session needs every rank. */
static void check_start(void *context, int events)
{
    opal_watch_set(client.patience, 0, 0);
    if (rank.world == OPAL_WORLD_WAITING || (!client.has_met && getenv("PMI_FD")))
        mention(RELAY_WAITING);
}

static void note_world(int stage)
{
    rank.world = stage == OPAL_WORLD_WAITING || stage == OPAL_WORLD_MET ? stage : OPAL_WORLD_NONE;
    client.has_met |= stage == OPAL_WORLD_MET;
    if (stage == OPAL_WORLD_MET && options.parent && rank.number == 0)
        mention(RELAY_MET);
}

static void obey(const opal_pmi_line *line)
{
    static const char prefix[] = "sonde: ";
    if (opal_pmi_is(line, "sonde_open") || opal_pmi_is(line, "sonde_close")) {
        rank.open = opal_pmi_is(line, "sonde_open");
        rank.started = true;
    } else if (opal_pmi_is(line, "sonde_world")) {
        note_world(opal_pmi_number(line, "stage", 0));
    } else if (opal_pmi_is(line, "abort") && !rank.aborted) {
        char *text = opal_hex_decode_text(opal_pmi_field(line, "text"));
        rank.aborted = true;
        client.status = opal_pmi_number(line, "exitcode", 1);
        client.last_words = text && strstr(text, prefix) == text ? text + strlen(prefix) : text;
    }
}

static void hear_client(void *context, int events)
{
    ssize_t got = 0;
    while (client.fd >= 0 && (got = opal_pmi_receive(client.fd, client.input)) > 0)
        for (opal_pmi_line line; opal_pmi_take(client.input, &line); free(line.text))
            obey(&line);
    if (rank.started && !client.has_met)
        opal_watch_set(client.patience, 0, (int64_t)WAITING_MS * NS_PER_MS);
    if (got < 0) {
        opal_watch_free(client.watch);
        close(client.fd);
        client.fd = -1;
    }
}

/* A script may run several MPI programs, one after the other. */
static void accept_client(void *context, int events)
{
    hear_client(NULL, 0);
    for (int fd; (fd = accept4(client.listener, NULL, NULL, SOCK_CLOEXEC)) >= 0;) {
        if (client.fd >= 0 || opal_pmi_peer(fd).uid != geteuid()) {
            close(fd);
            continue;
        }
        client.fd = fd;
        client.watch = opal_watch_new(fd, hear_client, NULL);
        opal_watch_set(client.watch, OPAL_READABLE, 0);
        hear_client(NULL, 0);
    }
}

static uint64_t listen_for_client(void)
{
    uint64_t address = opal_random();
    struct sockaddr_un name;
    socklen_t length = opal_pmi_address(address, &name);
    client.input = opal_pmi_buffer();
    client.patience = opal_watch_new(-1, check_start, NULL);
    client.listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (client.listener < 0 || bind(client.listener, (struct sockaddr *)&name, length) != 0 ||
        listen(client.listener, SOMAXCONN) != 0)
        opal_fatal("mpirun cannot open a Unix socket on %s: %s.", this_host(), strerror(errno));
    opal_watch_set(opal_watch_new(client.listener, accept_client, NULL), OPAL_READABLE, 0);
    return address;
}

/* Signals that mpirun passes on */

uint64_t relay_sign_signal(const opal_listener_address *listener, int64_t number)
{
    return opal_sign(listener->secret, (int64_t[]){RELAY_SUBJECT, number}, 2 * sizeof number);
}

static socklen_t signal_address(int number, struct sockaddr_un *name)
{
    return opal_pmi_address(opal_sign(brief.listener.secret, &(int64_t){number}, sizeof(int64_t)),
                            name);
}

/* SIGUSR1 would kill a rank that has no use for it. */
static void take_signals(void *context, int events)
{
    relay_signal said;
    while (recv(signal_socket, &said, sizeof said, 0) == sizeof said)
        if (rank.pid && said.signature == relay_sign_signal(&brief.listener, said.number) &&
            (said.number != SIGUSR1 || stall_process_takes(rank.pid, SIGUSR1)))
            kill(rank.pid, (int)said.number);
}

static void listen_for_signals(void)
{
    struct sockaddr_un name;
    socklen_t length = signal_address(rank.number, &name);
    signal_socket = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (signal_socket >= 0 && bind(signal_socket, (struct sockaddr *)&name, length) == 0)
        opal_watch_set(opal_watch_new(signal_socket, take_signals, NULL), OPAL_READABLE, 0);
}

/* For the first relay of a host. */
static void spread_signals(void)
{
    for (opal_oob_message *oob_message; (oob_message = opal_oob_take(RELAY_SUBJECT));) {
        for (int other = 0, size = (int)plan_size(&options.plan); other < size; other++) {
            if (brief.ranks[other].host != brief.ranks[rank.number].host)
                continue;
            struct sockaddr_un name;
            socklen_t length = signal_address(other, &name);
            sendto(signal_socket, oob_message->data, oob_message->bytes, 0,
                   (struct sockaddr *)&name, length);
        }
        opal_oob_message_free(oob_message);
    }
}

/* Launchers signal the rank as well as us, so nothing is passed on. */
static void on_signal(int signal, bool from_terminal)
{
    int status;
    if (signal != SIGCHLD && signal != SIGUSR1 && signal != SIGUSR2)
        dismissed = signal;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        if (pid == rank.pid) {
            rank.pid = 0;
            rank.wait_status = status;
            accept_client(NULL, 0);
        }
    }
}

/* Telling mpirun */

static void on_heartbeat_end(void *context, opal_connection_end end, const char *detail)
{
    if (end >= OPAL_CONNECTION_BROKEN && !dismissed) {
        orphaned = true;
        family_signal(getpid(), SIGTERM);
    }
}

/* So each notices if the other's host is lost. */
static void tie_to_mpirun(void)
{
    static opal_connection *heartbeat;
    mention(RELAY_PRESENT);
    heartbeat =
        opal_connection_heartbeat(&brief.listener, RELAY_SUBJECT, on_heartbeat_end, &heartbeat);
}

static bool is_on_duty(void)
{
    return !dismissed && !orphaned;
}

static bool report_is_under_way(void)
{
    return opal_connection_state(report) == OPAL_CONNECTION_UNDER_WAY;
}

/* Returns our exit status. The launcher is left to judge only what mpirun does not hear of. */
static int tell(relay_news news, int status, const char *text)
{
    relay_message oob_message = {.news = news, .rank = rank.number, .status = status};
    snprintf(oob_message.text, sizeof oob_message.text, "%s", text);
    report = opal_connection_send(&brief.listener, RELAY_SUBJECT, &oob_message, sizeof oob_message,
                                  NULL, NULL);
    relay_wait_while(report_is_under_way, REPORT_MS);
    if (news == RELAY_ABSENT)
        return 0;
    if (opal_connection_state(report) != OPAL_CONNECTION_DONE) {
        opal_warn("%s", text);
        return status;
    }
    if (news == RELAY_FAILED_LATE)
        return 0;
    relay_wait_while(is_on_duty, ENDING_MS);
    return dismissed ? 0 : status;
}

/* That is news to mpirun unless it asked for it, as when the job has run out of time. */
static int tell_of_dismissal(void)
{
    char *text = opal_format("the launcher ended rank %d on %s with %s.", rank.number, this_host(),
                             signal_name(dismissed));
    bool starting = rank.open && !client.has_met;
    int status = tell(starting ? RELAY_CUT_SHORT : RELAY_DISMISSED, 128 + dismissed, text);
    free(text);
    return status;
}

static int tell_of_absence(void)
{
    char *text = opal_format("rank %d on %s exited with status 0 without calling MPI_Init, while "
                             "other ranks wait for it.",
                             rank.number, this_host());
    int status = tell(RELAY_ABSENT, 0, text);
    free(text);
    return status;
}

static int tell_of_refusal(int status, const char *reason)
{
    char *text = opal_format("on %s, %s", this_host(), reason);
    status = tell(RELAY_FAILED, status, text);
    free(text);
    return status;
}

static int judge(void)
{
    int ended = rank.wait_status;
    if (rank.aborted)
        return tell(RELAY_FAILED, client.status, client.last_words ? client.last_words : "");
    if (!rank.open && ended == 0)
        return rank.started ? 0 : tell_of_absence();
    int status = WIFSIGNALED(ended) ? 128 + WTERMSIG(ended) : OPAL_MAX(WEXITSTATUS(ended), 1);
    char *how = job_describe_end(&rank);
    char *text = opal_format("rank %d on %s %s.", rank.number, this_host(), how);
    bool late = rank.started && !rank.open && WIFEXITED(ended);
    status = tell(late ? RELAY_FAILED_LATE : RELAY_FAILED, status, text);
    free(how);
    free(text);
    return status;
}

/* Starting the rank */

static void find_rank(int size)
{
    const char *text = getenv(getenv("PMI_FD") ? "PMI_RANK" : "PMIX_RANK");
    rank.number = opal_pmi_integer(text, -1);
    if (rank.number < 0 || rank.number >= size)
        opal_fatal("the launcher gave a process on %s no rank, through PMI or PMIx.", this_host());
    for (int first = 0; (first += options.plan.apps[rank.appnum].count) <= rank.number;)
        rank.appnum++;
}

static opal_verdict start_rank(int *status)
{
    start_place place = {.rank = rank.number, .size = (int)plan_size(&options.plan)};
    for (int other = 0; other < place.size; other++) {
        bool here = brief.ranks[other].host == brief.ranks[rank.number].host;
        place.local_size += here;
        place.local_rank += here && other < rank.number;
    }
    if (place.local_rank == 0)
        tie_to_mpirun();
    listen_for_signals();
    texts_set(&options.plan.environment,
              opal_format("SONDE_RELAY=%" PRIx64 ",%d,%d,%s", listen_for_client(), rank.appnum,
                          options.universe_size, options.parent ? options.parent : ""));
    place.binding = hardware_binding(brief.ranks[rank.number].cpus);
    opal_verdict verdict = start_relayed(&options.plan, rank.appnum, &place, &rank.pid, status);
    hwloc_bitmap_free(place.binding);
    return verdict;
}

static bool rank_runs(void)
{
    return rank.pid;
}

static bool all_is_well(void)
{
    spread_signals();
    bool died_behind_script = rank.open && client.fd < 0;
    return rank.pid && !rank.aborted && !died_behind_script && is_on_duty();
}

int relay_run(void)
{
    brief = brief_import();
    find_rank((int)plan_size(&options.plan));
    sigset_t signals;
    family_adopt(&signals);
    start_prepare();
    setenv("SONDE_RELAY", "", true); /* mpirun has warned of unknown parameters already */
    start_open(true);
    relay_watch_signals(&signals, on_signal);
    options_messenger = tell_of_refusal;

    int status;
    opal_verdict verdict = start_rank(&status);
    if (verdict.ok) {
        relay_wait_while(all_is_well, 0);
        if (!rank.aborted && is_on_duty())
            relay_wait_while(rank_runs, EXIT_MS);
        if (orphaned)
            status = 1;
        else
            status = dismissed ? tell_of_dismissal() : judge();
    } else {
        char *text = opal_format("%s (rank %d on %s).", verdict.reason, rank.number, this_host());
        status = tell(RELAY_FAILED, status, text);
        free(text);
    }
    if (!rank.aborted)
        relay_wait_while(rank_runs, TERMINATE_MS);
    family_remove();
    opal_service_close(RELAY_SUBJECT);
    return status;
}
