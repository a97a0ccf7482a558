/* The daemon's life: it joins the tree, does what mpirun says, and takes its processes down. */
#include "ompi/tools/mpirun/daemon/daemon.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "ompi/tools/mpirun/daemon/blocked.h"
#include "ompi/tools/mpirun/daemon/host.h"
#include "ompi/tools/mpirun/daemon/signals.h"
#include "ompi/tools/mpirun/daemon/start.h"
#include "ompi/tools/mpirun/loop.h"
#include "ompi/tools/mpirun/placement/hardware.h"
#include "ompi/tools/mpirun/placement/this_host.h"
#include "ompi/tools/mpirun/pmi/cache.h"
#include "ompi/tools/mpirun/pmi/fence.h"
#include "ompi/tools/mpirun/pmi/server.h"
#include "ompi/tools/mpirun/stdio/feed.h"
#include "ompi/tools/mpirun/stdio/streams.h"
#include "ompi/tools/mpirun/tree/agent.h"
#include "ompi/tools/mpirun/tree/node.h"
#include "opal/framework/launch.h"
#include "opal/util/hex.h"

#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434 /* Linux 5.3 */
#endif

enum {
    STRAGGLER_MS = 1000, /* for background processes that still hold a rank's output */
    LEFTOVER_MS = 800,   /* for those to act on our signal, once the ranks are gone */
    OWNER_MS = 200,
    SUBTREE_MS = 1000,
    USAGE_ERROR = 2,
};

static struct {
    bool begun, hurried;
    int signal; /* 0 after a good end */
    int milliseconds;
    bool cut_short;
    bool exiting;
    int status; /* of a failure, or -1 */
} ending;

static bool family_changed = true;

/* Messages */

/* Until the daemon is ready, this is in what its agent prints. */
static _Noreturn void abandon(const char *reason)
{
    if (!node_is_local())
        dprintf(STDERR_FILENO, AGENT_DAEMON_QUITS " on %s: %s.\n", this_host(), reason);
    if (ending.exiting && !owner)
        _exit(0);
    family_remove(NULL);
    _exit(1);
}

static void take_setup(message *in)
{
    unpack_setup(in, &setup);
    streams_open(&setup.fixed.streams);
    feed_open(&setup.fixed.streams);
    if (node_is_local())
        return;
    opal_listener_address address;
    opal_verdict verdict = host_follow_mpirun();
    if (verdict.ok)
        verdict = node_listen(&address);
    message *answer = message_new(verdict.ok ? MESSAGE_READY : MESSAGE_QUITTING);
    if (verdict.ok) {
        char *hardware = hardware_describe(setup.fixed.full_topology);
        pack_bytes(answer, &address, sizeof address);
        pack_text(answer, hardware);
        free(hardware);
    } else {
        pack_text(answer, verdict.reason);
    }
    node_send(answer);
}

static void on_agent_failed(int ticket, int wait_status, const char *reason)
{
    message *failure = MESSAGE(MESSAGE_AGENT_FAILED, ticket, wait_status);
    pack_text(failure, reason);
    node_send(failure);
}

static void take_start_agent(message *in)
{
    texts words = {0};
    int ticket = unpack_int(in, 0, INT_MAX);
    unpack_texts(in, &words);
    if (words.count == 0)
        message_refuse(in);
    agent_start(&(agent_request){.ticket = ticket,
                                 .words = words.items,
                                 .environment = environ,
                                 .input = unpack_text(in),
                                 .own_group = true,
                                 .failed = on_agent_failed});
    texts_free(&words);
}

static void take_agent_worked(message *in)
{
    agent_note_progress(unpack_int(in, 0, INT_MAX), true);
}

static void take_terminate(message *in)
{
    int signal = unpack_int(in, 0, NSIG - 1), milliseconds = unpack_int(in, 0, INT_MAX);
    ending.hurried |= unpack_number(in) != 0;
    ending.cut_short = ending.begun;
    ending.begun = true;
    ending.signal = signal;
    ending.milliseconds = milliseconds;
}

static void take_exit(message *in)
{
    ending.status = unpack_int(in, -1, INT_MAX);
    ending.begun = ending.exiting = ending.cut_short = ending.hurried = true;
}

static message_fn *const handlers[MESSAGE_TYPES] = {
    [MESSAGE_GET] = cache_take_get,
    [MESSAGE_VALUE] = cache_take_value,
    [MESSAGE_ARRIVE] = fence_take_arrival,
    [MESSAGE_SETUP] = take_setup,
    [MESSAGE_START_AGENT] = take_start_agent,
    [MESSAGE_AGENT_WORKED] = take_agent_worked,
    [MESSAGE_FENCE_PLAN] = fence_take_plan,
    [MESSAGE_RANKS] = ranks_take_list,
    [MESSAGE_JOB] = start_take_job,
    [MESSAGE_RELEASE] = fence_take_release,
    [MESSAGE_DIED] = server_take_death,
    [MESSAGE_REPLY] = server_take_reply,
    [MESSAGE_KILL] = signals_take_kill,
    [MESSAGE_FORGET] = ranks_take_forget,
    [MESSAGE_QUERY] = blocked_take_query,
    [MESSAGE_SAMPLE] = signals_take_sample,
    [MESSAGE_CREDIT] = streams_take_credit,
    [MESSAGE_CLOSE_OUTPUT] = streams_take_close,
    [MESSAGE_INPUT] = feed_take,
    [MESSAGE_SIGNAL] = signals_take_signal,
    [MESSAGE_TERMINATE] = take_terminate,
    [MESSAGE_EXIT] = take_exit,
};

static const node_callbacks callbacks = {
    .handlers = handlers, .rerouted = cache_ask_again, .abandoned = abandon};

/* Signals */

static void reap(void)
{
    int wait_status;
    for (pid_t pid; (pid = waitpid(-1, &wait_status, WNOHANG | WUNTRACED)) > 0;) {
        ranks_note_child(pid, wait_status);
        if (!WIFSTOPPED(wait_status))
            agent_note_exit(pid, wait_status);
        family_changed = true;
    }
}

static void on_signal(int signal)
{
    if (signal == SIGCHLD)
        reap();
    else if (signal == FAMILY_ORPHANED)
        abandon("its guard has been killed");
    else if (signal == SIGTERM || signal == SIGINT || signal == SIGQUIT)
        node_send(MESSAGE(MESSAGE_SIGNALLED, signal));
}

/* The rest may come from a batch system that signals every process, or from a login that ends. */
static sigset_t block_signals(void)
{
    const int signals[] = {SIGTERM, SIGINT,  SIGQUIT, FAMILY_ORPHANED, SIGHUP, SIGUSR1,
                           SIGUSR2, SIGALRM, SIGTSTP, SIGTTOU,         SIGXCPU};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < OPAL_LENGTH(signals); i++)
        sigaddset(&set, signals[i]);
    family_block(&set);
    return set;
}

/* The end */

/* A process means to stay if it has left the session, or ignores SIGHUP as under nohup. */
static bool is_spared(const process *member)
{
    if (is_agent(member))
        return true;
    struct sigaction hangup;
    sigaction(SIGHUP, NULL, &hangup);
    bool detached = member->session != getsid(0) ||
                    (process_ignores(member, SIGHUP) && hangup.sa_handler != SIG_IGN);
    return detached && ending.signal == 0;
}

static bool stragglers_may_print(void)
{
    return streams_have_writers() && !ending.cut_short;
}

static bool ranks_may_finish(void)
{
    return ranks_remain() && !ending.cut_short;
}

static bool leftovers_may_finish(void)
{
    static bool any;
    if (family_changed)
        any = family_signal(is_spared, 0);
    family_changed = false;
    return any && !ending.cut_short;
}

static void remove_processes(void)
{
    if (ending.signal == 0)
        while (loop_while(stragglers_may_print, STRAGGLER_MS) && streams_are_paused())
            continue;
    reap();
    if (!family_signal(is_spared, ending.signal ? ending.signal : SIGTERM))
        return;
    family_signal(is_spared, SIGCONT);
    if (!loop_while(ranks_may_finish, ending.milliseconds))
        loop_while(leftovers_may_finish, LEFTOVER_MS);
    family_remove(is_spared);
    reap();
}

static bool owner_remains(void)
{
    return owner->client;
}

/* An owner that is inside MPI exits with our status. One that computes has to be killed. */
static void end_owner(void)
{
    static const int signals[] = {SIGTERM, SIGKILL};
    if (owner->client)
        connection_send(owner->client, "cmd=sonde_end status=%d", ending.status);
    for (size_t i = 0; i < OPAL_LENGTH(signals) && loop_while(owner_remains, OWNER_MS); i++)
        kill(owner->client->pid, signals[i]);
}

static bool subtree_remains(void)
{
    return node_has_children() || agents_remain();
}

static _Noreturn void serve(const sigset_t *signals)
{
    loop_watch_signals(signals, on_signal);
    while (!ending.begun)
        loop_turn();
    agents_kill(false);
    ranks_begin_termination();
    remove_processes();
    while (!streams_drain(ending.hurried))
        loop_turn();
    node_send(message_new(MESSAGE_DONE));
    while (!ending.exiting)
        loop_turn();
    if (owner && ending.status >= 0)
        end_owner();
    if (loop_while(subtree_remains, SUBTREE_MS))
        agents_kill(true);
    _exit(0);
}

/* The start */

static void on_owner_exit(int fd, short kinds, void *unused)
{
    if (owner->client)
        connection_drain(owner->client);
    if (owner->client)
        connection_close(owner->client);
}

static void adopt_owner(void)
{
    local_job *job = local_job_get(OWNERS_JOB);
    job->count = job->spec.size = 1;
    owner = job->ranks;
    owner->job = job;
    owner->client = connection_open(OPAL_PMI_SERVED_FD, owner);
    /* The end of the stream does not show while a child that the owner forked lives on. */
    int fd = (int)syscall(SYS_pidfd_open, owner->client->pid, 0);
    if (fd >= 0)
        event_base_once(loop_base(), fd, EV_READ, on_owner_exit, NULL, NULL);
}

void daemon_run_local(int fd, bool serves)
{
    sigset_t signals = block_signals();
    node_open_local(fd, &callbacks);
    if (serves)
        adopt_owner();
    serve(&signals);
}

static _Noreturn void refuse(const char *reason)
{
    dprintf(STDERR_FILENO, "mpirun starts \"mpirun --daemon\" by itself, and this one %s.\n",
            reason);
    _exit(USAGE_ERROR);
}

static int read_ticket(const char *text)
{
    if (text && strcmp(text, "host") == 0)
        return NO_TICKET;
    char *end;
    long first = text ? strtol(text, &end, 10) : 0;
    if (first <= 0 || first > INT_MAX / 2 || (*end && *end != '+'))
        refuse("has no ticket");
    int index = *end ? opal_pmi_integer(getenv(end + 1), -1) : 0;
    if (index < 0 || index > INT_MAX / 2)
        refuse("has no number from its starter");
    return (int)first + index;
}

static tree_contact read_contact(const char *path)
{
    tree_contact contact;
    char text[2 * sizeof contact + 1] = "";
    const char *variable = getenv(OPAL_LAUNCH_CONTACT);
    FILE *file = path ? fopen(path, "re") : stdin;
    if (variable)
        snprintf(text, sizeof text, "%s", variable);
    else if (!file)
        refuse("has no address: its agent passes on no standard input, and this host does not see "
               "mpirun's home folder");
    else if (!fgets(text, sizeof text, file))
        _exit(NO_CONTACT_STATUS);
    if (opal_hex_decode(text, &contact, sizeof contact) != sizeof contact)
        refuse("got a malformed address");
    if (file && path)
        fclose(file);
    unsetenv(OPAL_LAUNCH_CONTACT);
    return contact;
}

void daemon_run_remote(char **words)
{
    int ticket = read_ticket(words[0]);
    tree_contact contact = read_contact(words[1]);
    family_close_from(STDERR_FILENO + 1); /* such as the socket to a starter's PMI server */
    family_open();
    sigset_t signals = block_signals();
    family_fork_under_guard(&signals);
    node_join(&contact, ticket, &callbacks);
    serve(&signals);
}
