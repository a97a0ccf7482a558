/* Starts daemons through ssh, or through the user's agent, which takes the same arguments. */
#include <string.h>

#include "opal/framework/launch.h"

/* An option and its value are one word, so that a simple script can skip them to find the host. */
static void begin_command(const opal_launch_host *host, int count, opal_command *command)
{
    opal_launch_add_agent(command, "ssh");
    if (strcmp(basename(command->words[0]), "ssh") == 0)
        opal_command_add(command, "-T"); /* a terminal would echo the secret */
    if (host->user)
        opal_command_add(command, "-l%s", host->user);
    if (host->port)
        opal_command_add(command, "-p%d", host->port);
    opal_command_add(command, "%s", host->name);
}

/* An agent of the user's that is missing is reported when it is run. */
static opal_verdict probe(void)
{
    opal_command command = {0};
    opal_launch_add_agent(&command, "ssh");
    bool usual = strcmp(command.words[0], "ssh") == 0;
    opal_command_free(&command);
    return usual ? opal_launch_find("ssh", "Debian package openssh-client") : opal_available();
}

static const opal_launch_ops ops = {
    .begin_command = begin_command,
    .in_tree = true,
    .uses_shell = true,
    .secret = OPAL_LAUNCH_BY_INPUT,
    .advice = "Check that you can log in with no password",
};

OPAL_COMPONENT(launch, ssh, .help = "Starts daemons through ssh, in a tree", .priority = 30,
               .probe = probe, .ops = &ops);
