/* Runs another launcher for a job on several hosts, hears from its relays, and ends it. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "ompi/tools/mpirun/cli/options.h"
#include "ompi/tools/mpirun/daemon/deputy.h"
#include "ompi/tools/mpirun/daemon/family.h"
#include "ompi/tools/mpirun/daemon/relay.h"
#include "opal/framework/launch.h"
#include "opal/oob/connection.h"
#include "opal/oob/network.h"
#include "opal/util/hex.h"
#include "opal/util/message.h"
#include "opal/util/paths.h"

enum {
    GRACE_MS = 200,      /* for output that is on its way */
    SIGNALLED_MS = 800,  /* for ranks that were sent our signal */
    TERMINATE_MS = 5000, /* for the launcher to end the ranks, which it cannot on a lost host */
    TIMED_OUT = ETIMEDOUT,
};

static const job_map *layout;
static pid_t launcher; /* 0 once it has ended */
static int launchers_status, complaints;
static int superior = -1; /* a deputy's connection to the mpirun that started it */
static char *absence;     /* of the first rank that left without starting MPI */
static bool has_waiter, signalled;

/* Of each host. */
static struct first_relay {
    opal_listener_address listener;
    opal_connection *heartbeat, *signal;
} * first_relays;

static struct {
    bool ends_job;
    bool is_dismissal; /* so the cause may be yet to come */
    int status;
    char *message;
} failure;

/* Takes over the message. */
static void fail(bool ends_job, int status, char *message)
{
    if (failure.ends_job || (failure.message && !ends_job)) {
        free(message);
        return;
    }
    free(failure.message);
    failure.ends_job = ends_job;
    failure.status = status;
    failure.message = message;
}

static void on_heartbeat_end(void *host, opal_connection_end end, const char *detail)
{
    if (end == OPAL_CONNECTION_SILENT)
        fail(true, 1,
             opal_format("mpirun has heard nothing from %s for %" PRId64 " seconds (%s).\n"
                         "That host or the link to it is down. To wait longer, raise "
                         "\"--mca network_timeout\".",
                         (char *)host, opal_network_timeout, detail));
}

static void read_message(const opal_oob_message *oob_message)
{
    relay_message said;
    if (oob_message->bytes != sizeof said)
        return;
    memcpy(&said, oob_message->data, sizeof said);
    if (said.rank < 0 || said.rank >= plan_size(&options.plan))
        return;
    int host = layout->ranks[said.rank].host;
    said.text[sizeof said.text - 1] = '\0';
    if (said.news == RELAY_PRESENT) {
        first_relays[host].listener = said.listener;
        first_relays[host].heartbeat = opal_connection_heartbeat(
            &said.listener, RELAY_SUBJECT, on_heartbeat_end, pool_at(host)->name);
    } else if (said.news == RELAY_MET) {
        dprintf(superior, "cmd=sonde_open\n");
    } else if (said.news == RELAY_WAITING) {
        has_waiter = true;
    } else if (said.news == RELAY_ABSENT) {
        absence = absence ? absence : opal_strdup(said.text);
    } else if (said.news == RELAY_DISMISSED || said.news == RELAY_CUT_SHORT) {
        has_waiter |= said.news == RELAY_CUT_SHORT;
        failure.is_dismissal |= !failure.ends_job;
        fail(true, said.status, opal_strdup(said.text));
    } else {
        fail(said.news == RELAY_FAILED, said.status, opal_strdup(said.text));
    }
    if (!absence || !has_waiter)
        return;
    /* PRRTE ends a job by itself if a rank leaves once another has reached its server. */
    if (failure.is_dismissal)
        failure.ends_job = failure.is_dismissal = false;
    fail(true, 1, opal_strdup(absence));
}

static bool launcher_runs(void)
{
    for (opal_oob_message *oob_message; (oob_message = opal_oob_take(RELAY_SUBJECT));) {
        read_message(oob_message);
        opal_oob_message_free(oob_message);
    }
    return launcher;
}

static bool all_is_well(void)
{
    return launcher_runs() && !failure.ends_job;
}

/* Launchers differ in which signals they pass on, and die of some. */
static void signal_ranks(int signal)
{
    opal_listener_address own = opal_service_open_heartbeat(RELAY_SUBJECT);
    relay_signal oob_message = {.number = signal, .signature = relay_sign_signal(&own, signal)};
    for (int host = 0; host < pool_count(); host++) {
        struct first_relay *relay = &first_relays[host];
        if (relay->signal && opal_connection_state(relay->signal) != OPAL_CONNECTION_UNDER_WAY)
            opal_connection_free(relay->signal);
        relay->signal = opal_connection_send(&relay->listener, RELAY_SUBJECT, &oob_message,
                                             sizeof oob_message, NULL, NULL);
    }
}

static void on_signal(int signal, bool from_terminal)
{
    int status;
    if (signal == FAMILY_ORPHANED) {
        fail(true, 1, NULL);
    } else if (signal == SIGUSR1 || signal == SIGUSR2) {
        signal_ranks(signal);
    } else if (signal != SIGCHLD) {
        if (!from_terminal && !failure.ends_job) { /* or the launcher has it too */
            signal_ranks(signal);
            signalled = true;
        }
        fail(true, 128 + signal,
             opal_format("mpirun received %s, and ended the job.", signal_name(signal)));
    } else if (launcher && waitpid(launcher, &status, WNOHANG) == launcher) {
        launcher = 0;
        launchers_status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    }
}

static const opal_component *find_launcher(void)
{
    opal_registry_widen(OPAL_LAUNCH);
    const opal_component *component;
    for (int i = 0; (component = opal_registry_component(OPAL_LAUNCH, i)); i++)
        if (((const opal_launch_ops *)component->ops)->hand_over)
            return component;
    return NULL;
}

void handover_offer_slots(void)
{
    bool offers = pool_count() > 1 && !options.fault_tolerant && find_launcher();
    char *slots = offers ? opal_strdup("") : NULL;
    for (int i = 0; slots && i < pool_count() && strlen(slots) < 32 * (size_t)OPAL_KIB; i++) {
        const pool_host *host = pool_at(i);
        if (host->slots <= host->in_use)
            continue;
        char *longer = opal_format(strchr(host->name, ':') ? "%s[%s]:%d," : "%s%s:%d,", slots,
                                   host->name, host->slots - host->in_use);
        free(slots);
        slots = longer;
    }
    unsetenv(DEPUTY_FREE_SLOTS);
    texts_set(&options.plan.environment,
              slots ? opal_format(DEPUTY_FREE_SLOTS "=%s", slots) : opal_strdup(DEPUTY_FREE_SLOTS));
    free(slots);
}

/* Our failure is that of the superior's rank, so it is the spawner's error or the one message. */
static int tell_superior(int status, const char *text)
{
    char *hex = opal_hex_encode(text, strlen(text));
    dprintf(superior, "cmd=abort exitcode=%d text=%s\n", status, hex);
    free(hex);
    return status;
}

/* What the spawner's launcher left would make ours take itself for a part of that job. */
static void forget_spawners_launcher(void)
{
    static const char *const stale[] = {"PMI_",      "PMIX_",          "HYDI_",        "OMPI_COMM_",
                                        "MPI_LOCAL", "SLURM_CPU_BIND", "PRTE_LAUNCHED"};
    texts settings = {0};
    texts_add_copies(&settings, environ);
    for (size_t i = 0; i < settings.count; i++) {
        char *name = settings.items[i];
        name[strcspn(name, "=")] = '\0';
        for (size_t j = 0; j < OPAL_LENGTH(stale); j++)
            if (strncmp(name, stale[j], strlen(stale[j])) == 0 && !strstr(name, "_MCA_"))
                unsetenv(name);
    }
    texts_free(&settings);
}

void handover_become_deputy(void)
{
    superior = opal_pmi_integer(getenv("PMI_FD"), -1);
    if (opal_pmi_peer(superior).pid != getppid())
        options_refuse("--parent is for MPI_Comm_spawn, which starts mpirun by itself.");
    fcntl(superior, F_SETFD, FD_CLOEXEC);
    dprintf(superior, "cmd=sonde_init\n");
    options_messenger = tell_superior;
    forget_spawners_launcher();
}

static opal_command make_command(void)
{
    int size = (int)plan_size(&options.plan);
    const char **hosts = opal_alloc(size, sizeof *hosts), *abroad = NULL;
    for (int rank = 0; rank < size; rank++) {
        hosts[rank] = pool_at(layout->ranks[rank].host)->name;
        if (!abroad || is_this_host(abroad))
            abroad = hosts[rank];
    }
    if (options.fault_tolerant)
        options_refuse("--with-ft works on one host only, and the job has ranks on %s.", abroad);
    const opal_component *component = find_launcher();
    if (!component)
        options_refuse("cannot start ranks on %s: that takes Hydra (Debian package mpich), PRRTE "
                       "(package prrte) or a Slurm allocation, and \"ompi_info --probe\" finds "
                       "none that may be used.",
                       abroad);
    bool oversubscribed = false;
    for (int host = 0; host < pool_count(); host++)
        oversubscribed |= pool_at(host)->in_use > pool_at(host)->slots;
    char path[OPAL_LAUNCH_PATH_MAX];
    complaints = opal_launch_file(path);
    opal_handover job = {size, hosts, oversubscribed, options.tags != TAGS_NONE, options.stdin_rank,
                         path};
    opal_command command = {0};
    opal_verdict verdict = ((const opal_launch_ops *)component->ops)->hand_over(&job, &command);
    if (!verdict.ok)
        options_refuse("%s.", verdict.reason);
    free(hosts);
    opal_command_add(&command, "%s/mpirun", opal_path(OPAL_BINDIR));
    opal_command_add(&command, "--relay");
    return command;
}

static void start_launcher(char **words)
{
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    posix_spawnattr_setsigmask(&attributes, &family_first_mask);
    int error = posix_spawnp(&launcher, words[0], NULL, &attributes, words, environ);
    posix_spawnattr_destroy(&attributes);
    if (error)
        opal_fatal("mpirun cannot run %s: %s.", words[0], strerror(error));
    if (options.verbose)
        opal_warn("handed the job to %s, as process %d.", words[0], launcher);
}

static void blame_launcher(const char *name)
{
    char text[512] = "";
    if (pread(complaints, text, sizeof text - 1, 0) > 0)
        fail(true, 1, opal_format("%.*s", (int)strcspn(text, "\n"), text));
    else
        fail(true, launchers_status,
             opal_format("%s ended the job with status %d.", name, launchers_status));
}

int handover_run(const job_map *decided)
{
    static opal_command command;
    layout = decided;
    first_relays = opal_alloc(pool_count(), sizeof *first_relays);
    sigset_t signals;
    family_found(&signals, -1);
    relay_watch_signals(&signals, on_signal);
    /* A job that mpirun itself runs in must not be taken for the new one. */
    static const char *const stale[] = {"PMI_FD", "SONDE_LAUNCHER"};
    for (size_t i = 0; i < OPAL_LENGTH(stale); i++) {
        unsetenv(stale[i]);
        texts_set(&options.plan.environment, opal_strdup(stale[i]));
    }
    brief_export(&(relay_brief){opal_service_open_heartbeat(RELAY_SUBJECT), layout->ranks});
    command = make_command();
    start_launcher(command.words);

    relay_wait_while(all_is_well, options.timeout * 1000L);
    if (all_is_well())
        fail(true, TIMED_OUT,
             opal_format("the job timed out: it was still running after %d s (--timeout).",
                         options.timeout));
    relay_wait_while(launcher_runs, signalled ? SIGNALLED_MS : GRACE_MS);
    if (launcher)
        kill(launcher, SIGTERM);
    relay_wait_while(launcher_runs, TERMINATE_MS);
    opal_service_close(RELAY_SUBJECT);
    family_remove();

    if (!failure.message && launchers_status)
        blame_launcher(command.words[0]);
    if (superior >= 0 && failure.message && failure.ends_job)
        return tell_superior(failure.status, failure.message);
    if (superior >= 0 && absence)
        return tell_superior(1, "the new job ended without calling MPI_Init");
    if (superior >= 0)
        dprintf(superior, "cmd=sonde_close\n");
    if (failure.message)
        opal_warn("%s", failure.message);
    return failure.status;
}
