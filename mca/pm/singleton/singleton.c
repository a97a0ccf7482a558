/* A job of one process, started without a launcher. */
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "opal/framework/pm.h"
#include "opal/pmi/client.h"

typedef struct value {
    size_t bytes;
    unsigned char data[];
} value;

/* The variable that shows that a launcher started this process as a rank, or NULL. */
static const char *sign_of_launcher(void)
{
    static const char *const names[] = {"PMI_FD", "PMI_PORT", "PMI_RANK", "PMIX_RANK"};
    for (size_t i = 0; i < OPAL_LENGTH(names); i++)
        if (getenv(names[i]))
            return names[i];
    static const char *const sizes[] = {"SLURM_STEP_NUM_TASKS", "OMPI_COMM_WORLD_SIZE"};
    for (size_t i = 0; i < OPAL_LENGTH(sizes); i++)
        if (opal_pmi_integer(getenv(sizes[i]), 1) > 1)
            return sizes[i];
    return NULL;
}

static opal_verdict start_alone(opal_process_info *process)
{
    const char *sign = sign_of_launcher();
    if (sign && !opal_pmi_inherited()) {
        opal_verdict pmi = opal_pmi_locate();
        return opal_unavailable(
            "%s shows that a launcher started this process, but it cannot be reached: %s.\n"
            "Start the job with mpirun or \"srun --mpi=pmi2\", or unset the launcher's variables "
            "to run alone",
            sign, pmi.ok ? "the component pm/pmi is missing or excluded" : pmi.reason);
    }
    cpu_set_t cpus;
    *process = (opal_process_info){
        .job = opal_random(),
        .size = 1,
        .local_size = 1,
        .universe_size = sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus) : 1,
    };
    return opal_available();
}

static uint64_t slot(const char *key)
{
    return opal_hash(0, key, strlen(key));
}

static void put(const char *key, const void *data, size_t bytes)
{
    value *copy = opal_alloc(1, sizeof *copy + bytes);
    copy->bytes = bytes;
    memcpy(copy->data, data, bytes);
    free(opal_map_get(&opal_pm_values, slot(key)));
    opal_map_put(&opal_pm_values, slot(key), copy);
}

static ssize_t get(int rank, const char *key, void *data, size_t room)
{
    const value *found = opal_map_get(&opal_pm_values, slot(key));
    if (rank != 0 || !found || found->bytes > room)
        return -1;
    memcpy(data, found->data, found->bytes);
    return (ssize_t)found->bytes;
}

static void do_nothing(void)
{
}

static opal_verdict probe(void)
{
    return opal_available();
}

static const opal_pm_ops ops = {.connect = start_alone,
                                .put = put,
                                .get = get,
                                .commit = do_nothing,
                                .await = get,
                                .fence = do_nothing};

OPAL_COMPONENT(pm, singleton, .help = "A job of one process, started without a launcher",
               .priority = 0, .probe = probe, .ops = &ops);
