/* Starts daemons as tasks of the Grid Engine job that mpirun runs in. */
#include <stdlib.h>
#include <unistd.h>

#include "opal/framework/launch.h"

/* The caller frees it. A distribution's package has it in PATH instead. */
static char *usual_program(void)
{
    const char *root = getenv("SGE_ROOT"), *architecture = getenv("ARC");
    char *path = opal_format("%s/bin/%s/qrsh", root ? root : "", architecture ? architecture : "");
    if (root && access(path, X_OK) == 0)
        return path;
    free(path);
    return opal_strdup("qrsh");
}

static void begin_command(const opal_launch_host *host, int count, opal_command *command)
{
    char *program = usual_program();
    opal_launch_add_agent(command, program);
    free(program);
    OPAL_COMMAND_ADD_WORDS(command, "-inherit", "-V", host->name);
}

static opal_verdict probe(void)
{
    if (!getenv("JOB_ID") || !getenv("PE_HOSTFILE"))
        return opal_unavailable("this is no parallel job of Grid Engine");
    char *program = usual_program();
    opal_verdict verdict = opal_launch_probe_agent("gridengine", program);
    free(program);
    return verdict;
}

/* Grid Engine writes a task's environment to a file that other users can read. */
static const opal_launch_ops ops = {
    .begin_command = begin_command,
    .uses_shell = true,
    .secret = OPAL_LAUNCH_BY_INPUT,
    .advice = "Check that the parallel environment has \"control_slaves TRUE\"",
};

OPAL_COMPONENT(launch, gridengine, .help = "Starts daemons through qrsh", .priority = 50,
               .probe = probe, .ops = &ops);
