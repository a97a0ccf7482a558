/* mpirun: starts a job, serves it, and sees that it ends cleanly. Each host's daemon is this
 * program too: mpirun forks its own host's, and the others are "mpirun --daemon". */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "ompi/tools/mpirun/cli/options.h"
#include "ompi/tools/mpirun/daemon/daemon.h"
#include "ompi/tools/mpirun/family.h"
#include "ompi/tools/mpirun/job/control.h"
#include "ompi/tools/mpirun/job/debugger.h"
#include "ompi/tools/mpirun/job/launch.h"
#include "ompi/tools/mpirun/placement/placement.h"
#include "ompi/tools/mpirun/tree/starter.h"
#include "opal/pmi/wire.h"
#include "opal/util/message.h"

/* Keeps the owner's connection from its children, and lets go of the owner's other files. */
static void take_owners_descriptors(void)
{
    if (opal_pmi_peer(OPAL_PMI_SERVED_FD).pid != getppid())
        options_refuse("--serve is for MPI_Comm_spawn, which starts mpirun by itself.");
    fcntl(OPAL_PMI_SERVED_FD, F_SETFD, FD_CLOEXEC);
    family_close_from(OPAL_PMI_SERVED_FD + 1);
}

int main(int count, char **arguments)
{
    if (count > 1 && strcmp(arguments[1], "--daemon") == 0)
        daemon_run_remote(arguments + 2);
    debugger_open();
    options_read(count > 0 ? arguments + 1 : arguments);
    if (options.serve)
        take_owners_descriptors();
    family_open();
    starter_open(launch_note_daemon);
    job_map first = {0};
    if (options.serve)
        placement_open_for_spawns();
    else
        placement_open_first(&first);

    control_block_signals();
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        opal_fatal("mpirun cannot make a socket: %s.", strerror(errno));
    pid_t daemon = family_fork_daemon();
    close(ends[daemon == 0 ? 0 : 1]);
    if (daemon == 0)
        daemon_run_local(ends[1], options.serve);
    if (options.serve)
        close(OPAL_PMI_SERVED_FD);
    return control_run(ends[0], daemon, options.serve ? NULL : &first);
}
