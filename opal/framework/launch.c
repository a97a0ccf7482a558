/* The parameters of launching, and what its components have in common. */
#include "opal/framework/launch.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "opal/util/message.h"

struct opal_launch_params opal_launch_params;

static const opal_param params[] = {
    {"launch_agent", OPAL_PARAM_TEXT, &opal_launch_params.agent, "", .level = 2,
     .help = "The command that reaches other hosts in place of ssh, with any arguments"},
    {"launch_agent_args", OPAL_PARAM_TEXT, &opal_launch_params.agent_args, "", .level = 3,
     .help = "Further arguments for that command"},
    {"launch_prefix", OPAL_PARAM_TEXT, &opal_launch_params.prefix, "", .level = 3,
     .help = "Where Sonde is installed on the other hosts; by default, where it is on mpirun's"},
    {"launch_timeout", OPAL_PARAM_INT, &opal_launch_params.timeout, "60", .min = 1, .max = 86400,
     .unit = "seconds", .level = 3, .help = "How long a daemon on another host may take to start"},
    {"launch_fanout", OPAL_PARAM_INT, &opal_launch_params.fanout, "8", .min = 1, .max = 1024,
     .level = 5, .help = "How many daemons connect to mpirun, and to each daemon"},
    {"launch_no_tree", OPAL_PARAM_BOOL, &opal_launch_params.no_tree, "false", .level = 5,
     .help = "Run every ssh on mpirun's host, and none on the others"},
    {"launch_sigterm_grace", OPAL_PARAM_INT, &opal_launch_params.sigterm_grace, "30", .max = 86400,
     .unit = "seconds", .level = 2,
     .help = "How long ranks may go on after a SIGTERM to mpirun, as to write a checkpoint"},
    {"launch_forward_signals", OPAL_PARAM_TEXT, &opal_launch_params.forward_signals, "", .level = 3,
     .help = "Further signals that mpirun passes on to the ranks, or \"none\""},
    {0}};
OPAL_CORE_PARAMS(params)

opal_verdict opal_launch_find(const char *program, const char *package)
{
    bool found = strchr(program, '/') && access(program, X_OK) == 0;
    const char *folder = strchr(program, '/') ? NULL : getenv("PATH");
    while (!found && folder && *folder) {
        int length = (int)strcspn(folder, ":");
        char *path = opal_format("%.*s/%s", length, folder, program);
        found = access(path, X_OK) == 0;
        free(path);
        folder += length + (folder[length] == ':');
    }
    return found ? opal_available() : opal_unavailable("there is no %s (%s)", program, package);
}

void opal_command_add(opal_command *command, const char *format, ...)
{
    command->words = opal_resize(command->words, command->count + 2, sizeof(char *));
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&command->words[command->count], format, arguments) < 0)
        opal_fatal("is out of memory.");
    va_end(arguments);
    command->words[++command->count] = NULL;
}

void opal_command_free(opal_command *command)
{
    while (command->count > 0)
        free(command->words[--command->count]);
    free(command->words);
    command->words = NULL;
}

int opal_command_add_file(opal_command *command)
{
    int fd = memfd_create("launch", MFD_CLOEXEC);
    if (fd < 0)
        opal_fatal("mpirun cannot make a file for its agent: %s.", strerror(errno));
    opal_command_add(command, "/proc/%d/fd/%d", getpid(), fd);
    return fd;
}

void opal_command_add_hostfile(opal_command *command, const opal_launch_host *hosts, int count)
{
    int fd = opal_command_add_file(command);
    for (int i = 0; i < count; i++)
        dprintf(fd, "%s\n", hosts[i].name);
}

char *opal_launch_quote(const char *word)
{
    static const char plain[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
                                "0123456789_-+./,:@";
    if (*word && !word[strspn(word, plain)])
        return opal_strdup(word);
    char *quoted = opal_alloc(strlen(word) + 1, strlen("'\\''")), *end = stpcpy(quoted, "'");
    for (; *word; word++) {
        if (*word == '\'')
            end = stpcpy(end, "'\\''");
        else
            *end++ = *word;
    }
    *end = '\'';
    return quoted;
}

/* The agent */

/* Splits a text at blanks. Quotes keep a word together, and nothing else is special. */
static void add_words(opal_command *command, const char *text)
{
    char *word = opal_alloc(strlen(text) + 1, 1);
    while (*(text += strspn(text, " \t\r\n"))) {
        int length = 0;
        for (char quote = 0; *text && (quote || !strchr(" \t\r\n", *text)); text++) {
            if (*text == quote)
                quote = 0;
            else if (!quote && (*text == '"' || *text == '\''))
                quote = *text;
            else
                word[length++] = *text;
        }
        opal_command_add(command, "%.*s", length, word);
    }
    free(word);
}

/* The parameter, or else the first of Hydra's and Intel's variables that is set. Slurm sets those
 * too, for srun, and then says so in the first two. */
static const char *users_choice(const char *parameter, const char *const *variables)
{
    const char *kinds[] = {getenv("HYDRA_BOOTSTRAP"), getenv("I_MPI_HYDRA_BOOTSTRAP")};
    for (size_t i = 0; i < OPAL_LENGTH(kinds); i++)
        if (kinds[i] && strcmp(kinds[i], "slurm") == 0)
            return parameter;
    for (; !*parameter && *variables; variables++) {
        const char *value = getenv(*variables);
        parameter = value ? value : "";
    }
    return parameter;
}

/* Open MPI takes a list such as "ssh : rsh", of which the first that exists is used. */
static void add_users_agent(opal_command *command)
{
    static const char *const variables[] = {"HYDRA_LAUNCHER_EXEC", "HYDRA_BOOTSTRAP_EXEC",
                                            "I_MPI_HYDRA_BOOTSTRAP_EXEC", NULL};
    const char *agent = users_choice(opal_launch_params.agent, variables);
    opal_command words = {0};
    if (strchr(agent, '/') && access(agent, X_OK) == 0) /* the path may hold blanks */
        opal_command_add(&words, "%s", agent);
    else
        add_words(&words, agent);
    size_t first = 0;
    for (size_t i = 0; i + 1 < words.count; i++)
        if (strcmp(words.words[i], ":") == 0 && !opal_launch_find(words.words[first], "").ok)
            first = i + 1;
    for (size_t i = first; i < words.count && strcmp(words.words[i], ":") != 0; i++)
        opal_command_add(command, "%s", words.words[i]);
    opal_command_free(&words);
}

void opal_launch_add_agent(opal_command *command, const char *usual)
{
    static const char *const variables[] = {"HYDRA_LAUNCH_EXTRA_ARGS", "HYDRA_LAUNCHER_EXTRA_ARGS",
                                            "I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS", NULL};
    size_t before = command->count;
    add_users_agent(command);
    if (command->count == before)
        opal_command_add(command, "%s", usual);
    add_words(command, users_choice(opal_launch_params.agent_args, variables));
}

opal_verdict opal_launch_probe_agent(const char *component, const char *usual)
{
    opal_command command = {0};
    opal_launch_add_agent(&command, usual);
    const char *program = command.words[0];
    opal_verdict verdict = opal_launch_find(program, "launch_agent names another");
    if (strcmp(basename(program), basename(usual)) != 0 &&
        !opal_registry_is_asked_for(OPAL_LAUNCH, component))
        verdict = opal_unavailable("launch_agent names %s", program);
    opal_command_free(&command);
    return verdict;
}
