/* What the components that hand a job to another launcher have in common. */
#include "opal/framework/launch.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "opal/util/message.h"

const char *opal_launch_agent;

static const opal_param params[] = {
    {"launch_agent", OPAL_PARAM_TEXT, &opal_launch_agent, "", .level = 2,
     .help = "The program that PRRTE or Hydra uses in place of ssh"},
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

int opal_launch_file(char path[OPAL_LAUNCH_PATH_MAX])
{
    int fd = memfd_create("hosts", MFD_CLOEXEC);
    if (fd < 0)
        opal_fatal("mpirun cannot make the list of hosts: %s.", strerror(errno));
    snprintf(path, OPAL_LAUNCH_PATH_MAX, "/proc/%d/fd/%d", getpid(), fd);
    return fd;
}
