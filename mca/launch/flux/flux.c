/* Starts daemons as a job of the Flux instance that mpirun runs in. */
#include <stdio.h>
#include <stdlib.h>

#include "opal/framework/launch.h"

static void begin_command(const opal_launch_host *hosts, int count, opal_command *command)
{
    char *names = NULL;
    size_t length;
    FILE *list = open_memstream(&names, &length);
    for (int i = 0; list && i < count; i++)
        fprintf(list, "%s%s", i > 0 ? "," : "", hosts[i].name);
    if (list)
        fclose(list);
    /* Whether the loss of a host ends the job is for mpirun to decide. */
    OPAL_COMMAND_ADD_WORDS(command, "flux", "run", "--exclusive", "--setopt=cpu-affinity=off",
                           "--setopt=exit-timeout=none");
    opal_command_add(command, "--nodes=%d", count);
    opal_command_add(command, "--ntasks=%d", count);
    opal_command_add(command, "--requires=host:%s", names ? names : "");
    free(names);
}

static opal_verdict probe(void)
{
    if (!getenv("FLUX_URI"))
        return opal_unavailable("this is no Flux instance");
    return opal_launch_find("flux", "part of flux-core");
}

/* Flux orders the tasks by its own numbers of the hosts, so they go by name. */
static const opal_launch_ops ops = {
    .begin_command = begin_command,
    .all_at_once = true,
    .secret = OPAL_LAUNCH_BY_ENVIRONMENT,
    .failure_sign = "error while loading shared libraries",
    .advice = "Check that the host belongs to the instance and is free",
};

/* An instance often runs inside the job of another batch system, so this goes first. */
OPAL_COMPONENT(launch, flux, .help = "Starts daemons through flux run", .priority = 80,
               .probe = probe, .ops = &ops);
