/* Starts daemons as a step of the Slurm allocation that mpirun runs in. */
#include <stdlib.h>

#include "opal/framework/launch.h"

static void begin_command(const opal_launch_host *hosts, int count, opal_command *command)
{
    /* These describe the job's tasks, and srun would take them for options of this step. */
    static const char *const wishes[] = {
        "SLURM_NNODES",          "SLURM_JOB_NUM_NODES",  "SLURM_NTASKS_PER_NODE",
        "SLURM_DISTRIBUTION",    "SLURM_CPUS_PER_TASK",  "SRUN_CPUS_PER_TASK",
        "SLURM_TRES_PER_TASK",   "SLURM_GPUS_PER_TASK",  "SLURM_NTASKS_PER_SOCKET",
        "SLURM_NTASKS_PER_CORE", "SLURM_NTASKS_PER_GPU", "SLURM_EXACT",
        "SLURM_CPU_BIND",        "SLURM_CPU_BIND_LIST",  "SLURM_CPU_BIND_TYPE"};
    for (size_t i = 0; i < OPAL_LENGTH(wishes); i++)
        unsetenv(wishes[i]);
    /* The step must not wait for others, or keep them waiting. As an option, Slurm before 20.11
     * would refuse this. */
    setenv("SLURM_OVERLAP", "1", true);
    /* Whether the loss of a host ends the job is for mpirun to decide. */
    OPAL_COMMAND_ADD_WORDS(command, "srun", "--quiet", "--export=ALL", "--cpu-bind=none",
                           "--mpi=none", "--input=none", "--no-kill", "--kill-on-bad-exit=0",
                           "--wait=0", "--distribution=arbitrary", "--nodefile");
    opal_command_add_hostfile(command, hosts, count);
    opal_command_add(command, "--ntasks=%d", count);
}

static opal_verdict probe(void)
{
    if (!getenv("SLURM_JOB_ID"))
        return opal_unavailable("this is no Slurm allocation");
    return opal_launch_find("srun", "Debian package slurm-client");
}

static const opal_launch_ops ops = {
    .begin_command = begin_command,
    .all_at_once = true,
    .index_variable = "SLURM_PROCID",
    .secret = OPAL_LAUNCH_BY_ENVIRONMENT,
    .failure_sign = ": Exited with exit code ",
    .advice = "Check that the host belongs to the allocation",
};

OPAL_COMPONENT(launch, slurm, .help = "Starts daemons through srun", .priority = 70, .probe = probe,
               .ops = &ops);
