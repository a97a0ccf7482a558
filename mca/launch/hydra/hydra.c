/* Starts daemons through Hydra, MPICH's launcher. */
#include <stdio.h>
#include <stdlib.h>

#include "opal/framework/launch.h"

static const char *program;

static const opal_param params[] = {{"launch_hydra_program", OPAL_PARAM_TEXT, &program,
                                     "mpiexec.hydra", .level = 3, .help = "Hydra's command"},
                                    {0}};

/* These make Hydra reach hosts in another way than through ssh. */
static bool has_own_agent(void)
{
    static const char *const signs[] = {"HYDRA_LAUNCHER", "HYDRA_BOOTSTRAP", "SLURM_JOB_ID",
                                        "PBS_JOBID",      "LSB_JOBID",       "PE_HOSTFILE",
                                        "LOADL_HOSTFILE"};
    for (size_t i = 0; i < OPAL_LENGTH(signs); i++)
        if (getenv(signs[i]))
            return true;
    return false;
}

/* Hydra waits for ever for a host where ssh fails, so a script around ssh kills it. */
static void add_agent(opal_command *command)
{
    OPAL_COMMAND_ADD_WORDS(command, "-launcher", "ssh", "-launcher-exec");
    int script = opal_command_add_file(command);
    opal_command agent = {0};
    opal_launch_add_agent(&agent, "ssh");
    dprintf(script, "#!/bin/sh\n");
    for (size_t i = 0; i < agent.count; i++) {
        char *quoted = opal_launch_quote(agent.words[i]);
        dprintf(script, "%s ", quoted);
        free(quoted);
    }
    dprintf(script,
            "\"$@\"\n"
            "status=$?\n"
            "case $status in 126 | 127 | 255) ;; *) exit $status ;; esac\n"
            "grep -q \"^PPid:.$PPID$\" /proc/$$/status && kill -9 $PPID\n"); /* if it runs */
    opal_command_free(&agent);
}

static void begin_command(const opal_launch_host *hosts, int count, opal_command *command)
{
    OPAL_COMMAND_ADD_WORDS(command, program, "-f");
    opal_command_add_hostfile(command, hosts, count);
    OPAL_COMMAND_ADD_WORDS(command, "-genvall", "-bind-to", "none", "-n");
    opal_command_add(command, "%d", count);
    if (*opal_launch_params.agent || !has_own_agent())
        add_agent(command);
}

static opal_verdict probe(void)
{
    return opal_launch_find(program, "Debian package mpich");
}

static const opal_launch_ops ops = {
    .begin_command = begin_command,
    .all_at_once = true,
    .index_variable = "PMI_RANK",
    .secret = OPAL_LAUNCH_BY_ENVIRONMENT,
    .advice = "Check that Hydra works on that host",
};

OPAL_COMPONENT(launch, hydra, .help = "Starts daemons through Hydra", .priority = 10,
               .params = params, .probe = probe, .ops = &ops);
