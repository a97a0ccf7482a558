/* The runtime: the process manager, accelerator and transports, up while any session is open. */
#include "ompi/runtime/runtime.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "ompi/coll/coll.h"
#include "ompi/comm/stream.h"
#include "ompi/core/error.h"
#include "ompi/diagnose/diagnose.h"
#include "ompi/p2p/p2p.h"
#include "opal/framework/accelerator.h"
#include "opal/framework/pm.h"
#include "opal/progress/lock.h"
#include "opal/util/clock.h"

static int references;
static pid_t owner;

/* Starting or stopping the runtime gives up the library's lock, so this mutex keeps other sessions
 * from starting or ending meanwhile. It is taken before that lock. A library's constructor may be
 * waiting for it, with the loader's lock held, so plugins are loaded before it is taken and
 * unloaded afterwards. */
static pthread_mutex_t changing = PTHREAD_MUTEX_INITIALIZER;

static void begin_change(void)
{
    opal_unlock();
    pthread_mutex_lock(&changing);
    opal_lock();
}

static opal_verdict open_above_pm(void)
{
    opal_verdict verdict = opal_accelerator_open();
    if (!verdict.ok)
        return verdict;
    verdict = ompi_p2p_open();
    if (verdict.ok) {
        verdict = ompi_coll_open();
        if (!verdict.ok)
            ompi_p2p_close();
    }
    if (!verdict.ok)
        opal_accelerator_close();
    return verdict;
}

bool ompi_runtime_is_inherited(void)
{
    return owner != getpid();
}

static opal_verdict bring_up(void)
{
    owner = getpid();
    opal_job_time(); /* or the first MPI_Wtime would pay for finding the job's start time */
    opal_verdict verdict = opal_pm_open();
    if (!verdict.ok)
        return verdict;
    verdict = open_above_pm();
    if (!verdict.ok)
        opal_pm_close();
    return verdict;
}

static void take_down(void)
{
    ompi_streams_close();
    ompi_runtime_run_closers();
    ompi_running = false;
    ompi_coll_close();
    ompi_p2p_close();
    opal_accelerator_close();
    opal_pm_close();
}

/* The registry ends its reasons with a full stop, but an error's reason has none. */
static int refusal(const char *reason)
{
    int length = (int)strlen(reason);
    length -= length > 0 && reason[length - 1] == '.';
    return ompi_error(MPI_ERR_OTHER, "%.*s", length, reason);
}

static opal_verdict start(void)
{
    opal_plugin_list *plugins;
    opal_verdict verdict = opal_registry_preload(&plugins);
    ompi_diagnose_preload();
    begin_change();
    if (verdict.ok && references == 0)
        verdict = bring_up();
    if (verdict.ok) {
        if (references++ == 0)
            ompi_diagnose_open();
        ompi_running = true;
    }
    pthread_mutex_unlock(&changing);
    opal_registry_let_go(plugins);
    return verdict;
}

int ompi_runtime_acquire(void)
{
    if (references > 0 && ompi_running) {
        references++;
        return MPI_SUCCESS;
    }
    opal_verdict verdict = start();
    if (!verdict.ok)
        return refusal(verdict.reason);
    opal_accelerator_heed(); /* or the first message would pay for it */
    return MPI_SUCCESS;
}

void ompi_runtime_release(void)
{
    begin_change();
    opal_plugin_list *plugins = opal_registry_hold_open();
    if (--references == 0)
        take_down();
    pthread_mutex_unlock(&changing);
    opal_registry_let_go(plugins);
    opal_accelerator_unload();
}
