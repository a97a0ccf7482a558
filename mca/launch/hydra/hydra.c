/* Starts daemons through Hydra, MPICH's launcher. */
#include <stdlib.h>
#include <string.h>

#include "opal/framework/launch.h"

static const char *program;

static const opal_param params[] = {{"launch_hydra_program", OPAL_PARAM_TEXT, &program,
                                     "mpiexec.hydra", .level = 3, .help = "Hydra's command"},
                                    {0}};

static void begin_command(const opal_launch_host *hosts, int count, opal_command *command)
{
    OPAL_COMMAND_ADD_WORDS(command, program, "-f");
    opal_command_add_hostfile(command, hosts, count);
    OPAL_COMMAND_ADD_WORDS(command, "-genvall", "-bind-to", "none", "-n");
    opal_command_add(command, "%d", count);
    opal_command agent = {0};
    opal_launch_add_agent(&agent, "ssh");
    if (strcmp(agent.words[0], "ssh") != 0)
        OPAL_COMMAND_ADD_WORDS(command, "-launcher", "ssh", "-launcher-exec", agent.words[0]);
    if (agent.count > 1) {
        char *text = opal_launch_agent_text();
        setenv("HYDRA_LAUNCHER_EXTRA_ARGS", text + strlen(agent.words[0]) + 1, true);
        free(text);
    }
    opal_command_free(&agent);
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
