/* Writes the agents' commands, says who runs each, and follows every daemon until it is ready.
 *
 * A daemon's command is "mpirun --daemon TICKET [FILE]". The ticket is a number, a number plus a
 * variable in which the starter counts its tasks, or "host". Tickets are never used twice. */
#include "ompi/tools/mpirun/tree/starter.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "ompi/tools/mpirun/placement/pool.h"
#include "ompi/tools/mpirun/tree/agent.h"
#include "opal/framework/launch.h"
#include "opal/util/hex.h"
#include "opal/util/message.h"
#include "opal/util/paths.h"

enum { MOST_AT_ONCE = 128 }; /* of mpirun's own agents, when it runs one for every host */

typedef struct host_start {
    enum { START_IDLE, START_WAITING, START_RUNNING } stage;
    int ticket, agent; /* an agent goes by the ticket of its first daemon */
    int runner;        /* the daemon that runs its agent, or ROOT */
    bool needs_root;   /* another runner has failed at it */
    bool had_file;     /* its command named the file with mpirun's address */
    bool was_ready;
    int agents_run; /* for other hosts */
} host_start;

static void (*finished)(int daemon, const char *failure);
static const opal_launch_ops *ops;
static const char *prefix;
static char *contact, *contact_file;

static host_start *hosts;
static int host_count, waiting, running, roots_agents, last_ticket;
static bool stopped, needs_file;

static void start_waiting(void);
static opal_verdict prepare(void);

static void remove_contact_file(void)
{
    if (contact_file)
        unlink(contact_file);
    free(contact_file);
    contact_file = NULL;
}

/* The outcome of a start */

static void leave_running(host_start *host)
{
    host->stage = START_IDLE;
    running--;
}

static void finish(int daemon, const char *failure)
{
    leave_running(&hosts[daemon]);
    if (waiting + running == 0)
        remove_contact_file();
    finished(daemon, failure);
}

/* `others` says that its agent was starting further daemons, any of which may be the cause. */
static void fail(int daemon, bool others, const char *reason, const char *advice)
{
    if (root_state(daemon) == DAEMON_JOINED)
        root_drop(daemon);
    pool_at(daemon)->lost |= root_state(daemon) == DAEMON_LOST;
    char *text = opal_format("cannot start a daemon on %s%s: %s%s%s", pool_at(daemon)->name,
                             others ? " or on further hosts" : "", reason, advice ? "\n  " : "",
                             advice ? advice : "");
    finish(daemon, text);
    free(text);
}

static void retry(host_start *host)
{
    leave_running(host);
    host->stage = START_WAITING;
    waiting++;
}

/* Hosts may be able to reach mpirun, and yet not to log in to each other. */
static void retry_from_root(host_start *host)
{
    host->needs_root = true;
    retry(host);
}

/* For an agent that turns out to pass on no input, such as "ssh -n". */
static bool switch_to_file(void)
{
    needs_file = true;
    return !stopped && prepare().ok;
}

/* How many daemons of an agent that starts several are not ready yet, counting up to 2. */
static int count_running(int agent)
{
    int count = 0;
    for (int daemon = host_count - 1; ops->all_at_once && daemon >= 0 && count < 2; daemon--)
        count += hosts[daemon].stage == START_RUNNING && hosts[daemon].agent == agent;
    return count;
}

static void on_agent_failed(int ticket, int wait_status, const char *reason)
{
    bool others = count_running(ticket) > 1;
    char *advice = opal_format("%s, and that Sonde is in %s there.", ops->advice, prefix);
    for (int daemon = 0; daemon < host_count; daemon++) {
        host_start *host = &hosts[daemon];
        if (host->stage != START_RUNNING || host->agent != ticket)
            continue;
        bool absent = root_state(daemon) == DAEMON_ABSENT;
        if (absent && wait_status == W_EXITCODE(NO_CONTACT_STATUS, 0) && !host->had_file &&
            switch_to_file())
            retry(host);
        else if (absent && host->runner != ROOT)
            retry_from_root(host);
        else
            fail(daemon, others, reason, advice);
    }
    free(advice);
    start_waiting();
}

void starter_take_failure(message *in)
{
    int ticket = unpack_int(in, 0, INT_MAX);
    int wait_status = unpack_int(in, 0, INT_MAX);
    on_agent_failed(ticket, wait_status, unpack_text(in));
}

void starter_take_ready(message *in)
{
    opal_listener_address address;
    unpack_exactly(in, &address, sizeof address);
    const host_hardware *hardware = hardware_from(unpack_text(in));
    if (!hardware || in->daemon >= host_count || hosts[in->daemon].stage != START_RUNNING)
        message_refuse(in);
    pool_at(in->daemon)->hardware = hardware;
    root_note_ready(in->daemon, &address);
    opal_verbose(OPAL_LAUNCH, 1, "has a daemon on %s, below %s.", pool_at(in->daemon)->name,
                 root_parent(in->daemon) < 0 ? "mpirun" : pool_at(root_parent(in->daemon))->name);
    hosts[in->daemon].was_ready = true;
    host_start host = hosts[in->daemon];
    finish(in->daemon, NULL);
    if (host.runner == ROOT)
        agent_note_progress(host.agent, count_running(host.agent) == 0);
    else
        root_send(host.runner, MESSAGE(MESSAGE_AGENT_WORKED, host.agent));
    start_waiting();
}

bool starter_note_loss(int lost, const char *reason)
{
    for (int daemon = 0; daemon < host_count; daemon++)
        if (hosts[daemon].stage == START_RUNNING && hosts[daemon].runner == lost &&
            root_state(daemon) == DAEMON_ABSENT)
            retry_from_root(&hosts[daemon]);
    if (lost < host_count && hosts[lost].stage == START_RUNNING)
        fail(lost, false, reason, NULL);
    start_waiting();
    return lost == LOCAL_DAEMON || hosts[lost].was_ready;
}

/* A batch system may know a host with or without its domain. */
static bool is_same_host(const char *one, const char *other)
{
    size_t length = strcspn(one, ".");
    return strncasecmp(one, other, length) == 0 && (!other[length] || other[length] == '.');
}

int starter_identify(int ticket, const char *name, const char *version)
{
    for (int daemon = 0; daemon < host_count; daemon++) {
        if (hosts[daemon].stage != START_RUNNING || root_state(daemon) != DAEMON_ABSENT)
            continue;
        if (ticket == NO_TICKET ? !is_same_host(name, pool_at(daemon)->name)
                                : ticket != hosts[daemon].ticket)
            continue;
        if (strcmp(version, link_version()) == 0)
            return daemon;
        char *reason = opal_format("it has version %.40s of Sonde, and mpirun has %s.", version,
                                   link_version());
        fail(daemon, false, reason, NULL);
        free(reason);
        break;
    }
    return NO_DAEMON;
}

/* Commands */

static void add_remote_word(opal_command *command, const char *word)
{
    char *quoted = opal_launch_quote(word);
    opal_command_add(command, "%s", ops->uses_shell ? quoted : word);
    free(quoted);
}

static texts make_command(const int *daemons, int count)
{
    opal_launch_host *targets = opal_alloc(count, sizeof *targets);
    for (int i = 0; i < count; i++) {
        const pool_host *host = pool_at(daemons[i]);
        targets[i] = (opal_launch_host){.name = host->name, .user = host->user, .port = host->port};
    }
    opal_command command = {0};
    ops->begin_command(targets, count, &command);
    free(targets);

    char *program = starter_has_other_prefix() ? opal_format("%s/bin/mpirun", prefix)
                                               : opal_format("%s/mpirun", opal_path(OPAL_BINDIR));
    add_remote_word(&command, program);
    free(program);
    opal_command_add(&command, "--daemon");
    int ticket = hosts[daemons[0]].ticket;
    if (!ops->all_at_once)
        opal_command_add(&command, "%d", ticket);
    else if (ops->index_variable)
        opal_command_add(&command, "%d+%s", ticket, ops->index_variable);
    else
        opal_command_add(&command, "host");
    if (contact_file)
        add_remote_word(&command, contact_file);
    return (texts){.items = command.words, .count = command.count};
}

/* What another launcher left in our environment would make the agent take itself for its task. */
static texts agents_environment(void)
{
    static const char *const stale[] = {"PMI_",      "PMIX_",         "HYDI_",         "OMPI_COMM_",
                                        "MPI_LOCAL", "PRTE_LAUNCHED", "SONDE_LAUNCHER"};
    texts environment = {0};
    for (char **setting = environ; *setting; setting++) {
        bool wanted = true;
        for (size_t i = 0; i < OPAL_LENGTH(stale); i++)
            wanted &= strncmp(*setting, stale[i], strlen(stale[i])) != 0;
        if (wanted || strncmp(*setting, "PMIX_MCA_", strlen("PMIX_MCA_")) == 0)
            texts_add(&environment, opal_strdup(*setting));
    }
    if (ops->secret == OPAL_LAUNCH_BY_ENVIRONMENT)
        texts_set(&environment, opal_format(OPAL_LAUNCH_CONTACT "=%s", contact));
    return environment;
}

static void run_agent(const int *daemons, int count, int runner)
{
    int ticket = last_ticket + 1;
    for (int i = 0; i < count; i++) {
        host_start *host = &hosts[daemons[i]];
        host->stage = START_RUNNING;
        host->ticket = ++last_ticket;
        host->agent = ticket;
        host->runner = runner;
        host->had_file = contact_file;
    }
    waiting -= count;
    running += count;
    texts words = make_command(daemons, count);
    opal_verbose(OPAL_LAUNCH, 1, "runs %s on %s, for %s%s.", words.items[0],
                 pool_at(OPAL_MAX(runner, LOCAL_DAEMON))->name, pool_at(daemons[0])->name,
                 count > 1 ? " and others" : "");
    if (runner == ROOT) {
        texts environment = agents_environment();
        agent_start(&(agent_request){.ticket = ticket,
                                     .words = words.items,
                                     .environment = environment.items,
                                     .input = ops->all_at_once ? NULL : contact,
                                     .sign = ops->failure_sign,
                                     .own_group = !ops->in_tree,
                                     .failed = on_agent_failed});
        texts_free(&environment);
        roots_agents++;
    } else {
        message *order = MESSAGE(MESSAGE_START_AGENT, ticket);
        pack_texts(order, &words);
        pack_text(order, contact);
        root_send(runner, order);
        hosts[runner].agents_run++;
    }
    texts_free(&words);
}

/* Returns NO_DAEMON if the host must wait for a runner. */
static int choose_runner(const host_start *host)
{
    if (!ops->in_tree || opal_launch_params.no_tree || host->needs_root)
        return running < MOST_AT_ONCE || host->needs_root ? ROOT : NO_DAEMON;
    if (roots_agents < opal_launch_params.fanout)
        return ROOT;
    for (int daemon = LOCAL_DAEMON + 1; daemon < host_count; daemon++)
        if (root_state(daemon) == DAEMON_READY &&
            hosts[daemon].agents_run < opal_launch_params.fanout)
            return daemon;
    return running == 0 ? ROOT : NO_DAEMON;
}

static void start_waiting(void)
{
    if (stopped || waiting == 0)
        return;
    int *daemons = opal_alloc(waiting, sizeof *daemons), count = 0;
    for (int daemon = 0; daemon < host_count; daemon++)
        if (hosts[daemon].stage == START_WAITING)
            daemons[count++] = daemon;
    if (ops->all_at_once)
        run_agent(daemons, count, ROOT);
    for (int i = 0, runner; waiting > 0 && i < count; i++) {
        if ((runner = choose_runner(&hosts[daemons[i]])) == NO_DAEMON)
            break;
        run_agent(&daemons[i], 1, runner);
    }
    free(daemons);
}

/* Preparing */

static opal_verdict find_component(void)
{
    opal_verdict verdict = opal_registry_acquire(OPAL_LAUNCH);
    if (!verdict.ok)
        return verdict;
    opal_registry_widen(OPAL_LAUNCH);
    const opal_component *best = NULL, *next;
    for (int i = 0; (next = opal_registry_component(OPAL_LAUNCH, i)); i++)
        if (next->ops && (!best || next->priority > best->priority))
            best = next;
    ops = best ? best->ops : NULL;
    return ops ? verdict
               : opal_unavailable("that takes ssh (Debian package openssh-client) or a batch job, "
                                  "and \"ompi_info --probe\" finds no launch component that may be "
                                  "used");
}

/* Job scripts may give the prefix of another MPI, whose mpirun has no daemon of ours. */
static const char *choose_prefix(void)
{
    const char *given = opal_launch_params.prefix;
    char *mpirun = opal_format("%s/bin/mpirun", given);
    char *companion = opal_format("%s/bin/sonde-exec", given);
    bool foreign = *given && access(mpirun, F_OK) == 0 && access(companion, F_OK) != 0;
    free(mpirun);
    free(companion);
    if (foreign)
        opal_warn("the prefix %s holds another MPI, so the other hosts use %s.", given,
                  opal_path(OPAL_PREFIX));
    return *given && !foreign ? given : opal_path(OPAL_PREFIX);
}

bool starter_has_other_prefix(void)
{
    return prefix && strcmp(prefix, opal_path(OPAL_PREFIX)) != 0;
}

/* In a folder that the other hosts are likely to see too. Only the user can read it. */
static opal_verdict write_contact_file(void)
{
    char *cwd = getcwd(NULL, 0);
    const char *folders[] = {getenv("HOME"), cwd};
    int error = ENOENT;
    for (size_t i = 0; i < OPAL_LENGTH(folders) && !contact_file; i++) {
        if (!folders[i])
            continue;
        contact_file = opal_format("%s/.sonde-contact-XXXXXX", folders[i]);
        int fd = mkostemp(contact_file, O_CLOEXEC);
        bool written = fd >= 0 && dprintf(fd, "%s\n", contact) > 0;
        if ((fd >= 0 && close(fd) != 0) || !written) {
            error = errno;
            remove_contact_file();
        }
    }
    free(cwd);
    if (contact_file)
        return opal_available();
    return opal_unavailable("mpirun can write its address neither to the home folder nor to the "
                            "working directory: %s",
                            strerror(error));
}

static opal_verdict prepare(void)
{
    if (!contact) {
        tree_contact own;
        opal_verdict verdict = ops ? opal_available() : find_component();
        if (verdict.ok)
            verdict = root_listen(&own);
        if (!verdict.ok)
            return verdict;
        contact = opal_hex_encode(&own, sizeof own);
        prefix = choose_prefix();
    }
    needs_file |= ops->secret == OPAL_LAUNCH_BY_FILE;
    return needs_file && !contact_file ? write_contact_file() : opal_available();
}

opal_verdict starter_request(const int *daemons, int count)
{
    hosts = opal_resize(hosts, pool_count(), sizeof *hosts);
    for (; host_count < pool_count(); host_count++)
        hosts[host_count] = (host_start){0};
    for (int i = 0; i < count; i++) {
        host_start *host = &hosts[daemons[i]];
        if (host->stage != START_IDLE || root_state(daemons[i]) != DAEMON_ABSENT)
            continue;
        opal_verdict verdict = prepare();
        if (!verdict.ok)
            return opal_unavailable("cannot start ranks on %s: %.400s", pool_at(daemons[i])->name,
                                    verdict.reason);
        *host = (host_start){.stage = START_WAITING};
        waiting++;
    }
    start_waiting();
    return opal_available();
}

void starter_open(void (*callback)(int daemon, const char *failure))
{
    finished = callback;
    opal_verdict verdict = opal_params_check();
    if (!verdict.ok)
        opal_fatal("%s", verdict.reason);
}

void starter_stop(void)
{
    stopped = true;
    agents_kill(false);
    remove_contact_file();
}
