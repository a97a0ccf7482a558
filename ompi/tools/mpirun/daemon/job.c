/* Keeps the records of jobs and ranks, and puts them into words. */
#include "ompi/tools/mpirun/daemon/job.h"

#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

opal_list all_jobs = OPAL_LIST_INIT(all_jobs);

job_state *job_new(int size)
{
    static int count;
    job_state *job = opal_alloc(1, sizeof *job);
    job->id = opal_random();
    job->number = ++count;
    job->size = size;
    job->ranks = opal_alloc((size_t)size, sizeof *job->ranks);
    for (int i = 0; i < size; i++)
        job->ranks[i] = (job_rank){.job = job, .number = i};
    opal_list_append(&all_jobs, &job->link);
    return job;
}

void job_free(job_state *job)
{
    size_t cursor = 0;
    for (char *value; (value = opal_map_next(&job->values, &cursor));)
        free(value);
    opal_map_clear(&job->values);
    opal_list_remove(&job->link);
    free(job->ranks);
    free(job->parent);
    free(job->refusal);
    free(job);
}

job_state *job_find(uint64_t id)
{
    OPAL_LIST_EACH (job, &all_jobs, job_state, link) {
        if (job->id == id)
            return job;
    }
    return NULL;
}

job_rank *job_find_rank(pid_t pid)
{
    OPAL_LIST_EACH (job, &all_jobs, job_state, link) {
        for (int i = 0; i < job->size; i++)
            if (job->ranks[i].pid == pid)
                return &job->ranks[i];
    }
    return NULL;
}

uint64_t job_name(const job_rank *rank)
{
    return rank->job->id + (uint64_t)rank->round;
}

char *job_describe_rank(const job_rank *rank)
{
    if (rank->job->number == 1)
        return opal_format("rank %d on %s", rank->number, this_host());
    return opal_format("rank %d of spawned job %d on %s", rank->number, rank->job->number,
                       this_host());
}

const char *signal_name(int signal)
{
    static const char *const names[NSIG] = {
        [SIGHUP] = "SIGHUP",   [SIGINT] = "SIGINT",   [SIGQUIT] = "SIGQUIT", [SIGILL] = "SIGILL",
        [SIGTRAP] = "SIGTRAP", [SIGABRT] = "SIGABRT", [SIGBUS] = "SIGBUS",   [SIGFPE] = "SIGFPE",
        [SIGKILL] = "SIGKILL", [SIGUSR1] = "SIGUSR1", [SIGSEGV] = "SIGSEGV", [SIGUSR2] = "SIGUSR2",
        [SIGPIPE] = "SIGPIPE", [SIGALRM] = "SIGALRM", [SIGTERM] = "SIGTERM", [SIGXCPU] = "SIGXCPU",
        [SIGXFSZ] = "SIGXFSZ", [SIGSYS] = "SIGSYS",
    };
    return signal < NSIG && names[signal] ? names[signal] : "unnamed";
}

char *job_describe_end(const job_rank *rank)
{
    int status = rank->wait_status;
    const char *omission =
        rank->world ? " without calling MPI_Finalize" : " without calling MPI_Session_finalize";
    if (rank->pid)
        return opal_format("ended%s", omission);
    if (WIFEXITED(status))
        return opal_format("exited with status %d%s", WEXITSTATUS(status),
                           rank->open ? omission : "");
    return opal_format("was killed by signal %d (%s, %s)%s", WTERMSIG(status),
                       signal_name(WTERMSIG(status)), strsignal(WTERMSIG(status)),
                       WCOREDUMP(status) ? " and dumped core" : "");
}
