/* Starts daemons as tasks of the PBS job that mpirun runs in. */
#include <stdlib.h>

#include "opal/framework/launch.h"

static void begin_command(const opal_launch_host *host, int count, opal_command *command)
{
    opal_launch_add_agent(command, "pbs_tmrsh");
    opal_command_add(command, "%s", host->name);
}

static opal_verdict probe(void)
{
    if (!getenv("PBS_JOBID"))
        return opal_unavailable("this is no PBS job");
    return opal_launch_probe_agent("pbs", "pbs_tmrsh");
}

/* A task gets neither the input nor the environment of pbs_tmrsh. */
static const opal_launch_ops ops = {
    .begin_command = begin_command,
    .secret = OPAL_LAUNCH_BY_FILE,
    .advice = "Check that the host belongs to the job, that it shares your home folder",
};

OPAL_COMPONENT(launch, pbs, .help = "Starts daemons through pbs_tmrsh", .priority = 60,
               .probe = probe, .ops = &ops);
