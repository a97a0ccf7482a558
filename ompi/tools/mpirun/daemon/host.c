/* A rank has the environment of mpirun or of its spawner, wherever it runs. Only what describes a
 * host comes from the daemon's own environment, which the host's login or batch system has made. */
#include "ompi/tools/mpirun/daemon/host.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ompi/tools/mpirun/daemon/ranks.h"
#include "ompi/tools/mpirun/family.h"
#include "ompi/tools/mpirun/tree/node.h"
#include "opal/registry/registry.h"
#include "opal/util/paths.h"

/* Starts of settings. For these the daemon's own value wins, unless an option has set another. */
static const char *const of_host[] = {"HOSTNAME=",
                                      "HOST=",
                                      "TMPDIR=",
                                      "XDG_RUNTIME_DIR=",
                                      "DISPLAY=",
                                      "KRB5CCNAME=",
                                      "SSH_",
                                      "HWLOC_",
                                      "SLURMD_",
                                      "SLURM_NODEID=",
                                      "SLURM_CPUS_ON_NODE=",
                                      "SLURM_GPUS_ON_NODE=",
                                      "SLURM_TOPOLOGY_",
                                      "PBS_NODENUM=",
                                      "FLUX_URI=",
                                      "SLINGSHOT_",
                                      "CUDA_VISIBLE_",
                                      "ROCR_VISIBLE_",
                                      "GPU_DEVICE_ORDINAL=",
                                      "ZE_AFFINITY_MASK=",
                                      NULL};

/* These describe the daemon as its starter's task, and would mislead a rank. */
static const char *const of_task[] = {"PMI_",      "PMIX_",      "PRTE_",     "OMPI_",
                                      "HYDI_",     "HYDRA_",     "SLURM_",    "SRUN_",
                                      "FLUX_JOB_", "FLUX_TASK_", "FLUX_KVS_", "FLUX_PMI_",
                                      "MPI_LOCAL", "MPIR_",      "GFORTRAN_", NULL};

static texts own; /* the daemon's first environment */

static bool starts_with_any(const char *setting, const char *const *starts)
{
    for (; *starts; starts++)
        if (strncmp(setting, *starts, strlen(*starts)) == 0)
            return true;
    return false;
}

static void put_first(texts *environment, const char *name, const char *folder)
{
    const char *rest = texts_get(environment, name);
    texts_set(environment, rest && *rest ? opal_format("%s=%s:%s", name, folder, rest)
                                         : opal_format("%s=%s", name, folder));
}

/* What mpirun lacks comes along too, since a login script may have set it for this host. */
static void adapt(texts *environment, bool from_options)
{
    const texts *mpiruns = node_is_local() ? &own : &setup.environment;
    for (size_t i = 0; i < own.count; i++) {
        const char *setting = own.items[i];
        const char *given = texts_get(environment, setting), *usual = texts_get(mpiruns, setting);
        bool chosen = from_options && given && (!usual || strcmp(given, usual) != 0);
        bool wanted = starts_with_any(setting, of_host)
                          ? !chosen && (given || !usual)
                          : !given && !usual && !starts_with_any(setting, of_task);
        if (wanted && strchr(setting, '='))
            texts_set(environment, opal_strdup(setting));
    }
    if (setup.fixed.other_prefix) {
        put_first(environment, "PATH", opal_path(OPAL_BINDIR));
        put_first(environment, "LD_LIBRARY_PATH", opal_path(OPAL_LIBDIR));
    }
}

void host_adapt_plan(job_specification *job)
{
    if (job->origin == node_number())
        return;
    if (!own.items)
        texts_add_copies(&own, environ);
    adapt(&job->plan.environment, job->number == 1);
    const char *wanted = job->plan.cwd ? job->plan.cwd : setup.cwd;
    if (wanted && access(wanted, X_OK) != 0) { /* ranks then start where the daemon is */
        free(job->plan.cwd);
        job->plan.cwd = getcwd(NULL, 0);
    }
}

static void follow_limits(void)
{
    umask(setup.fixed.umask);
    for (int i = 0; i < PASSED_LIMITS; i++) {
        struct rlimit limit;
        getrlimit(passed_limits[i], &limit);
        limit.rlim_cur = OPAL_MIN(setup.fixed.limits[i], limit.rlim_max);
        if (passed_limits[i] == RLIMIT_NOFILE)
            family_file_limit = limit;
        else
            setrlimit(passed_limits[i], &limit);
    }
}

/* The agents that we run, and the parameters that we read, need the same environment as mpirun's.
 */
opal_verdict host_follow_mpirun(void)
{
    static texts adapted;
    texts_add_copies(&own, environ);
    texts_add_copies(&adapted, setup.environment.items);
    adapt(&adapted, false);
    texts_set(&adapted, opal_strdup("SONDE_LAUNCHER=")); /* mpirun has warned of unknown names */
    clearenv();
    for (size_t i = 0; i < adapted.count; i++)
        putenv(adapted.items[i]);
    if (setup.cwd && chdir(setup.cwd) != 0)
        unsetenv("PWD");
    follow_limits();
    return opal_params_check();
}
