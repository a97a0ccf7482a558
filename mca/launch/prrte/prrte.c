/* Starts daemons through PRRTE, Open MPI's launcher. */
#include <stdlib.h>
#include <string.h>

#include "opal/framework/launch.h"

static const char *program;

static const opal_param params[] = {{"launch_prrte_program", OPAL_PARAM_TEXT, &program, "prterun",
                                     .level = 3, .help = "PRRTE's command"},
                                    {0}};

static void begin_command(const opal_launch_host *hosts, int count, opal_command *command)
{
    OPAL_COMMAND_ADD_WORDS(command, program, "--allow-run-as-root", "--hostfile");
    opal_command_add_hostfile(command, hosts, count);
    /* Without the second -x, the daemons would load the libraries that came with PRRTE. */
    OPAL_COMMAND_ADD_WORDS(
        command, "--map-by", "seq:oversubscribe", "--bind-to", "none", "--stdin", "none", "-x",
        OPAL_LAUNCH_CONTACT, "-x",
        getenv("LD_LIBRARY_PATH") ? "LD_LIBRARY_PATH" : "LD_LIBRARY_PATH=", "-n");
    opal_command_add(command, "%d", count);
    opal_command agent = {0};
    opal_launch_add_agent(&agent, "ssh");
    if (agent.count > 1 || strcmp(agent.words[0], "ssh") != 0) {
        OPAL_COMMAND_ADD_WORDS(command, "--prtemca", "plm_ssh_agent", agent.words[0]);
        for (size_t i = 1; i < agent.count; i++) { /* it takes them all in one word */
            char **last = &command->words[command->count - 1], *shorter = *last;
            *last = opal_format("%s %s", shorter, agent.words[i]);
            free(shorter);
        }
    }
    opal_command_free(&agent);
}

static opal_verdict probe(void)
{
    return opal_launch_find(program, "package prrte, or part of Open MPI 5");
}

static const opal_launch_ops ops = {
    .begin_command = begin_command,
    .all_at_once = true,
    .index_variable = "PMIX_RANK",
    .secret = OPAL_LAUNCH_BY_ENVIRONMENT,
    .advice = "Check that PRRTE works on that host",
};

OPAL_COMPONENT(launch, prrte, .help = "Starts daemons through PRRTE", .priority = 20,
               .params = params, .probe = probe, .ops = &ops);
