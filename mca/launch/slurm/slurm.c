/* Hands a job to Slurm, as a step of the allocation that mpirun runs in. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "opal/framework/launch.h"

static const char *mpi;

static const opal_param params[] = {
    {"launch_slurm_mpi", OPAL_PARAM_TEXT, &mpi, "pmi2", .level = 3,
     .help = "What srun gets as --mpi: pmi2, which every Slurm has, or pmix, which scales further"},
    {0}};

static opal_verdict hand_over(const opal_handover *job, opal_command *command)
{
    char file[OPAL_LAUNCH_PATH_MAX];
    int fd = opal_launch_file(file);
    for (int rank = 0; rank < job->size; rank++)
        dprintf(fd, "%s\n", job->hosts[rank]);
    /* These describe the allocation, and srun would take them for options of this step. */
    static const char *const wishes[] = {"SLURM_NNODES", "SLURM_JOB_NUM_NODES",
                                         "SLURM_NTASKS_PER_NODE", "SLURM_DISTRIBUTION"};
    for (size_t i = 0; i < OPAL_LENGTH(wishes); i++)
        unsetenv(wishes[i]);
    /* A step that we run in would keep ours waiting. Slurm before 20.11 has no option for this. */
    if (getenv("SLURM_STEP_ID"))
        setenv("SLURM_OVERLAP", "1", true);
    OPAL_COMMAND_ADD_WORDS(command, "srun", "--quiet", "--export=ALL", "--cpu-bind=none",
                           "--kill-on-bad-exit", "--distribution=arbitrary", "--nodefile", file,
                           "--mpi", mpi);
    opal_command_add(command, "--ntasks=%d", job->size);
    opal_command_add(command, job->stdin_rank < 0 ? "--input=none" : "--input=%d", job->stdin_rank);
    if (job->oversubscribed)
        opal_command_add(command, "--overcommit");
    if (job->labelled)
        opal_command_add(command, "--label");
    return opal_available();
}

static opal_verdict probe(void)
{
    if (!getenv("SLURM_JOB_ID"))
        return opal_unavailable("this is no Slurm allocation");
    return opal_launch_find("srun", "Debian package slurm-client");
}

static const opal_launch_ops ops = {.hand_over = hand_over};

OPAL_COMPONENT(launch, slurm, .help = "Starts ranks on other hosts through srun", .priority = 8,
               .params = params, .probe = probe, .ops = &ops);
