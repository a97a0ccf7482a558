/* Agents: the commands, such as ssh or srun, that start daemons. mpirun and daemons both run them.
 *
 * What an agent prints is shown only if it fails, so a login banner disturbs nothing. Once its
 * daemons have reported, it no longer matters how it ends. */
#ifndef OMPI_TOOLS_MPIRUN_TREE_AGENT_H
#define OMPI_TOOLS_MPIRUN_TREE_AGENT_H

#include "ompi/tools/mpirun/family.h"

typedef struct agent_request {
    int ticket; /* names it in the other calls */
    char *const *words, *const *environment;
    const char *input; /* a short line, or NULL */
    const char *sign;  /* as failure_sign in opal/framework/launch.h, or NULL */
    bool own_group;    /* otherwise it can ask at the terminal, and gets its signals */

    /* Runs later, from the loop: if it fails or reports a failure, or if launch_timeout passes with
     * no progress. */
    void (*failed)(int ticket, int wait_status, const char *reason);
} agent_request;

/* Starts what a daemon prints if it gives up. */
#define AGENT_DAEMON_QUITS "A daemon of mpirun has given up"

void agent_start(const agent_request *request);

/* One of its daemons has reported, and perhaps the last. */
void agent_note_progress(int ticket, bool complete);

/* Takes the end of any child. */
void agent_note_exit(pid_t pid, int wait_status);

/* Kills those whose daemons have not all reported, or all. Their failure is not reported. */
void agents_kill(bool all);

bool agents_remain(void);
bool is_agent(const process *member);

#endif
