/* Hands a job to PRRTE, Open MPI's launcher. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "opal/framework/launch.h"

static const char *program;

static const opal_param params[] = {{"launch_prrte_program", OPAL_PARAM_TEXT, &program, "prterun",
                                     .level = 3, .help = "PRRTE's command"},
                                    {0}};

/* Unlike the other launchers, it passes on only the variables that it is told to. */
static void export_environment(opal_command *command)
{
    static const char plain[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_";
    static const char *const left_behind[] = {"PMI_", "PMIX_", "PRTE_", "SLURM_", "HOSTNAME="};
    for (char **setting = environ; *setting; setting++) {
        int length = (int)strspn(*setting, plain);
        bool wanted = length > 0 && (*setting)[length] == '=';
        for (size_t i = 0; i < OPAL_LENGTH(left_behind); i++)
            wanted &= strncmp(*setting, left_behind[i], strlen(left_behind[i])) != 0;
        if (wanted) {
            opal_command_add(command, "-x");
            opal_command_add(command, "%.*s", length, *setting);
        }
    }
}

static opal_verdict hand_over(const opal_handover *job, opal_command *command)
{
    char file[OPAL_LAUNCH_PATH_MAX];
    int fd = opal_launch_file(file);
    for (int rank = 0; rank < job->size; rank++)
        dprintf(fd, "%s\n", job->hosts[rank]);
    OPAL_COMMAND_ADD_WORDS(command, program, "--allow-run-as-root", "--hostfile", file, "--map-by",
                           "seq:oversubscribe", "--bind-to", "none", "-n");
    opal_command_add(command, "%d", job->size);
    opal_command_add(command, "--stdin");
    opal_command_add(command, job->stdin_rank < 0 ? "none" : "%d", job->stdin_rank);
    if (*opal_launch_agent)
        OPAL_COMMAND_ADD_WORDS(command, "--prtemca", "plm_ssh_agent", opal_launch_agent);
    if (job->labelled)
        OPAL_COMMAND_ADD_WORDS(command, "--output", "rank");
    export_environment(command);
    return opal_available();
}

static opal_verdict probe(void)
{
    return opal_launch_find(program, "package prrte, or part of Open MPI 5");
}

static const opal_launch_ops ops = {.hand_over = hand_over};

OPAL_COMPONENT(launch, prrte, .help = "Starts ranks on other hosts through PRRTE", .priority = 6,
               .params = params, .probe = probe, .ops = &ops);
