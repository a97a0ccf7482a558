/* The I/O thread. The progress thread cannot do its work, since that one holds the lock, and a
 * system call on a file may take seconds. */
#include "ompi/io/background.h"

#include <pthread.h>
#include <time.h>

#include "ompi/core/session.h"
#include "opal/progress/event.h"
#include "opal/progress/thread.h"
#include "opal/progress/wait.h"

enum { LINGER_NS = 100 * 1000 * 1000, SECOND = 1000 * 1000 * 1000 };

/* The mutex protects these. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t work_arrived = PTHREAD_COND_INITIALIZER;
static opal_list waiting = OPAL_LIST_INIT(waiting), finished = OPAL_LIST_INIT(finished);
static bool running, stopping;

static atomic_bool any_finished;

/* The library's lock protects these. */
static pthread_t thread;
static bool joinable;
static int64_t unfinished;

static void finish(ompi_io_job *job)
{
    opal_list_append(&finished, &job->link);
    any_finished = true;
}

static ompi_io_job *take_first(opal_list *jobs)
{
    if (opal_list_empty(jobs))
        return NULL;
    ompi_io_job *job = OPAL_CONTAINER(jobs->next, ompi_io_job, link);
    opal_list_remove(&job->link);
    return job;
}

static ompi_io_job *await_job(void)
{
    struct timespec limit;
    clock_gettime(CLOCK_REALTIME, &limit);
    limit.tv_sec += (limit.tv_nsec + LINGER_NS) / SECOND;
    limit.tv_nsec = (limit.tv_nsec + LINGER_NS) % SECOND;
    while (opal_list_empty(&waiting) && !stopping)
        if (pthread_cond_timedwait(&work_arrived, &mutex, &limit) != 0)
            break;
    return take_first(&waiting);
}

static void *run(void *unused)
{
    pthread_mutex_lock(&mutex);
    for (ompi_io_job *job; (job = await_job());) {
        pthread_mutex_unlock(&mutex);
        job->work(job);
        pthread_mutex_lock(&mutex);
        finish(job);
        opal_event_interrupt_unlocked();
    }
    running = false;
    pthread_mutex_unlock(&mutex);
    return NULL;
}

static int poll_jobs(void);
static const opal_poller poller = {.poll = poll_jobs};

static int poll_jobs(void)
{
    int count = 0;
    while (any_finished) {
        pthread_mutex_lock(&mutex);
        ompi_io_job *job = take_first(&finished);
        any_finished = !opal_list_empty(&finished);
        pthread_mutex_unlock(&mutex);
        unfinished--;
        count++;
        job->done(job);
    }
    if (!unfinished)
        opal_poller_remove(&poller);
    return count;
}

static void join(void)
{
    if (joinable)
        pthread_join(thread, NULL);
    joinable = false;
}

/* Runs when the runtime closes. A program may have freed its requests, and left their file open. */
static void stop(void)
{
    if (!joinable)
        return;
    pthread_mutex_lock(&mutex);
    stopping = true;
    pthread_cond_signal(&work_arrived);
    pthread_mutex_unlock(&mutex);
    join();
    stopping = false;
    poll_jobs();
}

static void forget_in_child(void)
{
    joinable = false;
    any_finished = false;
}

/* The caller holds the mutex, which a thread that has stopped running needs no more. */
static void start(void)
{
    static bool registered;
    if (!registered)
        pthread_atfork(NULL, NULL, forget_in_child);
    registered = true;
    opal_event_base(); /* so that there is an event loop to interrupt */
    join();
    running = joinable = opal_thread_start(&thread, run, NULL) == 0;
    if (running)
        pthread_setname_np(thread, "sonde-io");
    ompi_runtime_at_close(stop);
}

void ompi_io_submit(ompi_io_job *job)
{
    unfinished++;
    opal_poller_add(&poller);
    pthread_mutex_lock(&mutex);
    if (!running)
        start();
    if (running) {
        opal_list_append(&waiting, &job->link);
    } else {
        job->work(job);
        finish(job);
    }
    pthread_mutex_unlock(&mutex);
    pthread_cond_signal(&work_arrived);
}

bool ompi_io_is_busy(void)
{
    return unfinished > 0;
}
