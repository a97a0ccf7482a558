/* Starts daemons as tasks of the LSF job that mpirun runs in. */
#include <stdlib.h>

#include "opal/framework/launch.h"

static void begin_command(const opal_launch_host *host, int count, opal_command *command)
{
    opal_launch_add_agent(command, "blaunch");
    opal_command_add(command, "%s", host->name);
}

static opal_verdict probe(void)
{
    if (!getenv("LSB_JOBID"))
        return opal_unavailable("this is no LSF job");
    return opal_launch_probe_agent("lsf", "blaunch");
}

static const opal_launch_ops ops = {
    .begin_command = begin_command,
    .uses_shell = true,
    .secret = OPAL_LAUNCH_BY_ENVIRONMENT,
    .advice = "Check that the host belongs to the job",
};

OPAL_COMPONENT(launch, lsf, .help = "Starts daemons through blaunch", .priority = 55,
               .probe = probe, .ops = &ops);
