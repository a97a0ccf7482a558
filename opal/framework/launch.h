/* The launch framework: how mpirun gets one daemon started on each other host. A component only
 * writes the command of an agent, such as ssh or srun. Only mpirun uses it, from its one thread. */
#ifndef OPAL_FRAMEWORK_LAUNCH_H
#define OPAL_FRAMEWORK_LAUNCH_H

#include "opal/registry/registry.h"

typedef struct opal_launch_host {
    const char *name;
    const char *user; /* to log in as, or NULL */
    int port;         /* of its ssh server, or 0 */
} opal_launch_host;

/* A command line, whose words are followed by NULL. A zeroed one is empty. */
typedef struct opal_command {
    char **words;
    size_t count;
} opal_command;

/* Holds mpirun's address and secret in the environment of an agent that passes that on. */
#define OPAL_LAUNCH_CONTACT "SONDE_CONTACT"

/* A component with no operations starts nothing. */
typedef struct opal_launch_ops {
    /* Writes the start of a command that runs what is added to it once on each host, unbound. It
     * may also change mpirun's environment, which the agent gets and the ranks do not. */
    void (*begin_command)(const opal_launch_host *hosts, int count, opal_command *command);

    bool all_at_once;           /* otherwise each command is for one host */
    const char *index_variable; /* in which each process finds its index among the hosts; without
                                   one, it is known by its host's name */
    bool in_tree;               /* daemons may run the command too, and outlive their agents */
    bool uses_shell;            /* what is added goes to a shell */

    /* How the secret reaches a daemon. It never stands in a command, which all users can read. */
    enum { OPAL_LAUNCH_BY_INPUT, OPAL_LAUNCH_BY_ENVIRONMENT, OPAL_LAUNCH_BY_FILE } secret;

    /* For a command that goes on when one of its daemons has failed: a text that it prints then. */
    const char *failure_sign;

    const char *advice; /* for a failure: the start of a sentence, such as "Check that it works" */
} opal_launch_ops;

/* The parameters launch_NAME. */
extern OPAL_API struct opal_launch_params {
    const char *agent, *agent_args, *prefix, *forward_signals;
    int64_t fanout, timeout, sigterm_grace;
    bool no_tree;
} opal_launch_params;

/* For components. */

/* Whether a program can be run. `package` tells the user where it comes from. */
OPAL_API opal_verdict opal_launch_find(const char *program, const char *package);

/* Adds the agent that the user has named, or else `usual`, with the user's arguments for it. */
OPAL_API void opal_launch_add_agent(opal_command *command, const char *usual);

/* Whether that agent can be run. Unless the component is asked for by name, an agent of the user's
 * must be the usual program, so that naming another overrules a batch system's. */
OPAL_API opal_verdict opal_launch_probe_agent(const char *component, const char *usual);

OPAL_API void opal_command_add(opal_command *command, const char *format, ...) OPAL_PRINTF(2, 3);
OPAL_API void opal_command_free(opal_command *command);

#define OPAL_COMMAND_ADD_WORDS(command, ...)                                                       \
    for (const char *const *word_ = (const char *const[]){__VA_ARGS__, NULL}; *word_; word_++)     \
    opal_command_add(command, "%s", *word_)

/* Each adds the name of a file that our children can read until we exit. The first returns its
 * descriptor, and the second writes a line for each host. */
OPAL_API int opal_command_add_file(opal_command *command);
OPAL_API void opal_command_add_hostfile(opal_command *command, const opal_launch_host *hosts,
                                        int count);

/* The word in a form that a shell takes as it is, to free(). */
OPAL_API char *opal_launch_quote(const char *word);

#endif
