/* Keeps the records of jobs and ranks, and puts them into words. */
#include "ompi/tools/mpirun/job/job.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "ompi/tools/mpirun/family.h"
#include "ompi/tools/mpirun/tree/root.h"
#include "opal/util/message.h"

opal_list all_jobs = OPAL_LIST_INIT(all_jobs);

job_state *job_new(job_map map)
{
    static int count;
    job_state *job = opal_alloc(1, sizeof *job);
    job->id = opal_random();
    job->number = ++count;
    job->plan = map.plan;
    job->map = map;
    opal_list_append(&all_jobs, &job->link);
    return job;
}

void job_make_ranks(job_state *job)
{
    job->running = job->map.size;
    job->ranks = opal_alloc((size_t)job->map.size, sizeof *job->ranks);
    for (int i = 0; i < job->map.size; i++)
        job->ranks[i].job = job;
}

void job_free(job_state *job)
{
    opal_list_remove(&job->link);
    map_free(&job->map);
    if (job->plan && job->number > 1) {
        plan_free(job->plan);
        free(job->plan);
    }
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

job_rank *job_unpack_rank(message *in)
{
    job_state *job = job_find((uint64_t)unpack_number(in));
    if (!job || !job->ranks)
        return NULL;
    return &job->ranks[unpack_int(in, 0, job->map.size - 1)];
}

job_rank *job_unpack_report(message *in)
{
    job_rank *rank = job_unpack_rank(in);
    if (!rank)
        return NULL;
    /* A report may come from within the end, before the one of the end itself, or after it. */
    bool ended = rank->status.ended;
    unpack_status(in, &rank->status);
    rank->status.ended = ended;
    return rank;
}

int rank_number(const job_rank *rank)
{
    return (int)(rank - rank->job->ranks);
}

int rank_daemon(const job_rank *rank)
{
    return rank->job->map.ranks[rank_number(rank)].host;
}

void job_send(const job_state *job, message *out)
{
    root_send_to_some(job->map.hosts, job->map.host_count, out);
}

void client_reply(client_name client, const char *format, ...)
{
    char *line;
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&line, format, arguments) < 0)
        opal_fatal("is out of memory.");
    va_end(arguments);
    message *reply = MESSAGE(MESSAGE_REPLY, client.serial);
    pack_text(reply, line);
    root_send(client.daemon, reply);
    free(line);
}

char *job_describe_rank(const job_rank *rank)
{
    const char *host = pool_at(rank_daemon(rank))->name;
    if (rank->job->number == 1)
        return opal_format("rank %d on %s", rank_number(rank), host);
    return opal_format("rank %d of spawned job %d on %s", rank_number(rank), rank->job->number,
                       host);
}

char *job_describe_end(const job_rank *rank)
{
    const rank_status *status = &rank->status;
    const char *omission =
        status->world ? " without calling MPI_Finalize" : " without calling MPI_Session_finalize";
    if (rank->lost)
        return opal_strdup("was lost with that host");
    if (!status->ended)
        return opal_format("ended%s", omission);
    char *how = describe_wait_status(status->wait_status);
    char *text =
        opal_format("%s%s", how, WIFEXITED(status->wait_status) && status->open ? omission : "");
    free(how);
    return text;
}
