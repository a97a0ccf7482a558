/* The pm framework's front: counts its users, and ends the connection when the process ends. */
#include "opal/framework/pm.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "opal/pmi/client.h"
#include "opal/util/counter.h"

enum { HEAD_START = 4 }; /* seconds; Slurm may take over one to end a step */

opal_map opal_pm_values;

static atomic_int users;
static const opal_pm_ops *resident; /* the operations of a plugin that stays loaded */
static pid_t residents_user;

static opal_counter *fetches;

__attribute__((constructor)) static void make_counter(void)
{
    fetches = opal_counter_named("pm_addresses_fetched", OPAL_COUNTER_TOTAL,
                                 "Addresses of other ranks that the launcher was asked for");
}

static const opal_pm_ops *ops(void)
{
    return opal_registry_ops(OPAL_PM);
}

static void set_open(bool open)
{
    opal_pmi_set_open(&opal_pmi_launcher, open);
    opal_pmi_set_open(&opal_pmi_spawner, open);
}

/* A destructor runs after the program's atexit handlers, which may still finalise MPI. */
__attribute__((destructor)) static void disconnect(void)
{
    if (users > 0)
        return;
    opal_pmi_dismiss_spawner();
    opal_pmi_finalize(&opal_pmi_launcher);
    if (resident && residents_user == getpid())
        resident->disconnect();
}

opal_verdict opal_pm_open(void)
{
    opal_verdict verdict = opal_registry_acquire(OPAL_PM);
    if (!verdict.ok)
        return verdict;
    if (opal_process.rank < 0) {
        opal_process_info process = {0};
        verdict = ops()->connect(&process);
        if (!verdict.ok) {
            opal_registry_release(OPAL_PM);
            return verdict;
        }
        process.spans_hosts = process.local_size < process.size;
        opal_process = process;
        resident = ops()->disconnect ? ops() : NULL;
        residents_user = getpid();
    }
    if (users++ == 0)
        set_open(true);
    return verdict;
}

void opal_pm_close(void)
{
    if (--users == 0)
        set_open(false);
    opal_registry_release(OPAL_PM);
}

void opal_pm_note_world(bool open)
{
    if (opal_pmi_launcher.extended && opal_pmi_launcher.user == getpid())
        opal_pmi_send(&opal_pmi_launcher, "cmd=sonde_world open=%d", open);
}

void opal_pm_note_alone(bool alone)
{
    if (opal_process.parent && opal_pmi_launcher.extended)
        opal_pmi_send(&opal_pmi_launcher, "cmd=sonde_alone is=%d", alone);
}

void opal_pm_put(const char *key, const void *data, size_t bytes)
{
    ops()->put(key, data, bytes);
}

ssize_t opal_pm_get(int rank, const char *key, void *data, size_t room)
{
    fetches->value++;
    return ops()->get(rank, key, data, room);
}

void opal_pm_get_nb(opal_pm_request *request)
{
    fetches->value++;
    if (ops()->get_nb) {
        ops()->get_nb(request);
        return;
    }
    request->bytes = ops()->get(request->rank, request->key, request->data, request->room);
    request->done = true;
}

void opal_pm_commit(void)
{
    ops()->commit();
}

ssize_t opal_pm_await(int rank, const char *key, void *data, size_t room)
{
    fetches->value++;
    return ops()->await(rank, key, data, room);
}

void opal_pm_fence(void)
{
    ops()->fence();
}

static void map_each_rank(opal_mapping *mapping)
{
    uint32_t *hosts = opal_alloc(opal_process.size, sizeof *hosts);
    if (ops()->locate_ranks(hosts))
        for (int rank = 0; rank < opal_process.size; rank++)
            opal_mapping_append(mapping, hosts[rank], 1);
    free(hosts);
}

const opal_hostmap *opal_pm_hostmap(void)
{
    static opal_hostmap *map;
    if (map)
        return map;
    bool one_host = opal_process.local_size == opal_process.size;
    opal_mapping mapping = {0};
    if (!one_host && ops()->map_ranks)
        ops()->map_ranks(&mapping);
    else if (!one_host && ops()->locate_ranks)
        map_each_rank(&mapping);
    map = opal_hostmap_new(&mapping, opal_process.size);
    if (!map)
        map = opal_hostmap_uniform(opal_process.size, one_host);
    return map;
}

/* Our own launcher's also serves the jobs that this one spawns, wherever they run. */
static bool has_directory(void)
{
    bool of_use = opal_process.local_size < opal_process.size || opal_pmi_launcher.extended;
    return of_use && ops()->publish;
}

bool opal_pm_publish(const char *name, const char *text)
{
    return has_directory() && ops()->publish(name, text);
}

void opal_pm_unpublish(const char *name)
{
    ops()->unpublish(name);
}

char *opal_pm_look_up(const char *name)
{
    return has_directory() ? ops()->look_up(name) : NULL;
}

/* Another launcher prints nothing for us, and an error that ends one rank often ends all. So one
 * rank of each host prints at once, and the others only if they are still alive after a delay. If
 * the framework is closed, MPI could not start, which is usually so on all hosts: then rank 0 goes
 * first. */
void opal_pm_await_turn_to_speak(void)
{
    static atomic_bool has_waited;
    if (opal_process.size <= 1 || opal_pmi_launcher.extended || residents_user != getpid() ||
        atomic_exchange(&has_waited, true))
        return;
    if (users == 0 && opal_process.rank > 0)
        sleep(HEAD_START);
    if (!opal_pmi_claim_name(opal_mix(opal_process.job, geteuid())))
        sleep(HEAD_START);
}

void opal_pm_abort(int status, const char *text)
{
    opal_pm_await_turn_to_speak();
    opal_pmi_abort(&opal_pmi_launcher, status, text);
    if (resident && residents_user == getpid()) {
        opal_pmi_say_last(text);
        resident->abort(status);
        _exit(status);
    }
}
