/* MPI_INFO_ENV and MPI_Info_create_env: how this process was launched. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "generated/info.h"
#include "ompi/core/info.h"
#include "opal/framework/pm.h"

/* Leaves out a value that is unknown, or longer than the user's buffers need be. */
static void put_if_fit(ompi_info *info, const char *key, const char *value)
{
    if (value && *value && strlen(value) < MPI_MAX_INFO_VAL)
        ompi_info_put(info, key, value);
}

/* Takes the next word of the command line. The arguments are cut to the longest value. */
static void add_word(ompi_info *info, int index, const char *word, char *arguments)
{
    size_t used = strlen(arguments);
    if (index == 0)
        put_if_fit(info, "command", word);
    else
        snprintf(arguments + used, MPI_MAX_INFO_VAL - used, "%s%s", index > 1 ? " " : "", word);
}

static void add_kernel_words(ompi_info *info, char *arguments)
{
    FILE *file = fopen("/proc/self/cmdline", "re");
    if (!file)
        return;
    char *word = NULL;
    size_t room = 0;
    for (int i = 0; getdelim(&word, &room, '\0', file) > 0; i++)
        add_word(info, i, word, arguments);
    free(word);
    fclose(file);
}

static const char *size_from_launcher(void)
{
    static const char *const names[] = {"PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"};
    for (size_t i = 0; i < OPAL_LENGTH(names); i++)
        if (getenv(names[i]))
            return getenv(names[i]);
    return NULL;
}

static void describe(ompi_info *info, int argc, char *argv[])
{
    char arguments[MPI_MAX_INFO_VAL] = "";
    if (!argv || argc <= 0)
        add_kernel_words(info, arguments);
    for (int i = 0; argv && i < argc && argv[i]; i++)
        add_word(info, i, argv[i], arguments);
    put_if_fit(info, "argv", arguments);

    if (opal_process.rank >= 0)
        ompi_info_put_integer(info, "maxprocs", opal_process.size);
    else
        put_if_fit(info, "maxprocs", size_from_launcher());

    struct utsname system;
    if (uname(&system) == 0) {
        put_if_fit(info, "host", system.nodename);
        put_if_fit(info, "arch", system.machine);
    }
    char folder[PATH_MAX];
    put_if_fit(info, "wdir", getcwd(folder, sizeof folder));
    put_if_fit(info, "mpi_initial_errhandler", getenv("SONDE_INITIAL_ERRHANDLER"));
    put_if_fit(info, "mpi_memory_alloc_kinds", getenv("SONDE_MEMORY_ALLOC_KINDS"));
}

void ompi_info_describe_launch(int argc, char *argv[])
{
    describe(ompi_lookup(MPI_INFO_ENV, OMPI_INFO), argc, argv);
}

int ompi_info_create_env(int argc, char *argv[], ompi_info **info)
{
    *info = ompi_info_new();
    describe(*info, argc, argv);
    return MPI_SUCCESS;
}
