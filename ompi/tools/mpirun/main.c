/* mpirun: starts a job, serves it or hands it over, and sees that it ends cleanly. */
#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "ompi/tools/mpirun/cli/options.h"
#include "ompi/tools/mpirun/daemon/ending.h"
#include "ompi/tools/mpirun/daemon/family.h"
#include "ompi/tools/mpirun/daemon/relay.h"
#include "ompi/tools/mpirun/daemon/start.h"
#include "ompi/tools/mpirun/placement/placement.h"
#include "ompi/tools/mpirun/stdio/output.h"
#include "opal/pmi/wire.h"

/* Keeps the owner's connection from its children, and lets go of the owner's other files. */
static void take_owners_descriptors(void)
{
    if (opal_pmi_peer(OPAL_PMI_SERVED_FD).pid != getppid())
        options_refuse("--serve is for MPI_Comm_spawn, which starts mpirun by itself.");
    fcntl(OPAL_PMI_SERVED_FD, F_SETFD, FD_CLOEXEC);
    DIR *folder = opendir("/proc/self/fd");
    if (!folder)
        return;
    for (struct dirent *entry; (entry = readdir(folder));) {
        int fd = opal_pmi_integer(entry->d_name, -1);
        if (fd > OPAL_PMI_SERVED_FD && fd != dirfd(folder))
            close(fd);
    }
    closedir(folder);
}

static void start_first_job(const job_map *map)
{
    int status;
    job_state *job = job_new((int)plan_size(&options.plan));
    opal_verdict verdict = start_job(job, &options.plan, map->ranks, &status);
    if (!verdict.ok)
        ending_fail(status, "%s.", verdict.reason);
}

int main(int count, char **arguments)
{
    if (count > 1 && strcmp(arguments[1], "--parent") == 0)
        handover_become_deputy();
    options_read(count > 0 ? arguments + 1 : arguments);
    if (options.relay)
        return relay_run();
    if (options.serve)
        take_owners_descriptors();
    start_prepare();
    start_open(options.serve);
    static job_map map;
    if (options.serve) {
        placement_open_for_spawns();
    } else {
        placement_open_first(&map);
        placement_assume_hardware(&map);
        opal_verdict verdict = placement_map_first(&map);
        if (!verdict.ok)
            options_refuse("%s.", verdict.reason);
        handover_offer_slots();
        if (options.parent || !start_works_here() || map.host_count > 1 ||
            map.hosts[0] != POOL_THIS_HOST)
            return handover_run(&map);
    }

    sigset_t signals;
    family_found(&signals, options.serve ? OPAL_PMI_SERVED_FD : -1);
    ending_open(&signals);
    output_open();
    if (options.serve)
        ending_adopt_owner(OPAL_PMI_SERVED_FD);
    else
        start_first_job(&map);
    return ending_wait();
}
