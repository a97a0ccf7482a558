/* Hands a job to Hydra, MPICH's launcher. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "opal/framework/launch.h"

static const char *program;

static const opal_param params[] = {{"launch_hydra_program", OPAL_PARAM_TEXT, &program,
                                     "mpiexec.hydra", .level = 3, .help = "Hydra's command"},
                                    {0}};

/* Hydra starts a daemon for each line of its file, and goes round the file until it is done. */
static int ranks_in_first_round(const opal_handover *job)
{
    int round = 1;
    while (round < job->size && (strcmp(job->hosts[round], job->hosts[0]) != 0 ||
                                 strcmp(job->hosts[round - 1], job->hosts[0]) == 0))
        round++;
    for (int rank = round; rank < job->size; rank++)
        if (strcmp(job->hosts[rank], job->hosts[rank - round]) != 0)
            return job->size;
    return round;
}

static void list_hosts(const opal_handover *job, int fd)
{
    int end = ranks_in_first_round(job);
    for (int first = 0, rank = 1; rank <= end; rank++) {
        if (rank == end || strcmp(job->hosts[rank], job->hosts[first]) != 0) {
            dprintf(fd, "%s:%d\n", job->hosts[first], rank - first);
            first = rank;
        }
    }
}

/* These make Hydra reach hosts in another way than through ssh. */
static bool has_own_agent(void)
{
    static const char *const signs[] = {
        "HYDRA_LAUNCHER", "HYDRA_LAUNCHER_EXEC", "HYDRA_BOOTSTRAP", "HYDRA_BOOTSTRAP_EXEC",
        "SLURM_JOB_ID",   "PBS_JOBID",           "LSB_JOBID",       "PE_HOSTFILE",
        "LOADL_HOSTFILE"};
    for (size_t i = 0; i < OPAL_LENGTH(signs); i++)
        if (getenv(signs[i]))
            return true;
    return false;
}

/* Hydra waits for ever for a host where ssh or the daemon fails, so a wrapper script around ssh
 * kills it. */
static void add_agent(const opal_handover *job, opal_command *command)
{
    static const char script[] =
        "#!/bin/sh\n"
        "'%s' \"$@\"\n"
        "status=$?\n"
        "case $status in 126 | 127 | 255) ;; *) exit $status ;; esac\n"
        "for host; do case $host in -*) ;; *) break ;; esac; done\n"
        "echo \"cannot run Hydra on $host: its agent ended with status $status. Check that ssh "
        "works with no password, and that Hydra is at the same path there.\" >%s\n"
        "grep -q \"^PPid:.$PPID$\" /proc/$$/status && kill -9 $PPID\n"; /* unless it has ended */
    if (!*opal_launch_agent && has_own_agent())
        return;
    const char *agent = *opal_launch_agent ? opal_launch_agent : "ssh";
    char file[OPAL_LAUNCH_PATH_MAX];
    dprintf(opal_launch_file(file), script, agent, job->complaints);
    bool usable = !strchr(agent, '\'') && access(file, X_OK) == 0;
    OPAL_COMMAND_ADD_WORDS(command, "-launcher", "ssh", "-launcher-exec", usable ? file : agent);
}

static opal_verdict hand_over(const opal_handover *job, opal_command *command)
{
    if (job->stdin_rank > 0)
        return opal_unavailable("Hydra gives standard input only to rank 0");
    for (int rank = 0; rank < job->size; rank++)
        if (strchr(job->hosts[rank], ':'))
            return opal_unavailable("Hydra takes no IPv6 address, so give %s by its name",
                                    job->hosts[rank]);
    char file[OPAL_LAUNCH_PATH_MAX];
    list_hosts(job, opal_launch_file(file));
    OPAL_COMMAND_ADD_WORDS(command, program, "-f", file, "-genvall", "-bind-to", "none", "-n");
    opal_command_add(command, "%d", job->size);
    add_agent(job, command);
    if (job->labelled)
        opal_command_add(command, "-prepend-rank");
    return opal_available();
}

static opal_verdict probe(void)
{
    return opal_launch_find(program, "Debian package mpich");
}

static const opal_launch_ops ops = {.hand_over = hand_over};

OPAL_COMPONENT(launch, hydra, .help = "Starts ranks on other hosts through Hydra", .priority = 4,
               .params = params, .probe = probe, .ops = &ops);
