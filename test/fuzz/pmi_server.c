/* Feeds mpirun's PMI server lines from two ranks and a stranger. It starts no process. */
/* fuzz: opal/util/hex.c opal/pmi/wire.c ompi/tools/mpirun/pmi/connection.c
 * ompi/tools/mpirun/daemon/job.c ompi/tools/mpirun/daemon/loop.c ompi/tools/mpirun/pmi/server.c
 * ompi/tools/mpirun/daemon/spawn.c ompi/tools/mpirun/daemon/stall.c ompi/tools/mpirun/texts.c
 * ompi/diagnose/picture.c ompi/tools/mpirun/daemon/deputy.c ompi/tools/mpirun/placement/hostfile.c
 * ompi/diagnose/site.c ompi/diagnose/text.c */
#include "check.h"
#include "ompi/tools/mpirun/cli/options.h"
#include "ompi/tools/mpirun/daemon/ending.h"
#include "ompi/tools/mpirun/daemon/family.h"
#include "ompi/tools/mpirun/daemon/start.h"
#include "ompi/tools/mpirun/pmi/server.h"
#include "ompi/tools/mpirun/stdio/output.h"

enum { RANKS = 2, CLIENTS = 3 };

mpirun_options options;

bool ending_has_begun(void)
{
    return false;
}

bool ending_is_owner(const job_rank *rank)
{
    return false;
}

void ending_fail(int status, const char *format, ...)
{
}

void ending_rank_aborted(job_rank *rank, int code, const char *text)
{
}

void ending_rank_disconnected(job_rank *rank)
{
    server_excuse(rank, false);
}

void ending_rank_absent(job_rank *rank)
{
    CHECK(rank->gone);
}

void output_say(const char *format, ...)
{
}

void family_signal(pid_t ancestor, int signal)
{
}

opal_verdict start_job(job_state *job, const job_plan *plan, hwloc_bitmap_t *bindings, int *status)
{
    CHECK_EQ(job->size, plan_size(plan));
    for (int i = 0; i < plan->app_count; i++)
        CHECK(plan->apps[i].count >= 0 && plan->apps[i].command.items[0]);
    return job->size % 2 ? opal_available() : opal_unavailable("refused");
}

/* The server may have closed any of them. */
static void serve(int fd)
{
    connection *found = NULL;
    OPAL_LIST_EACH (client, &all_connections, connection, link) {
        if (client->fd == fd)
            found = client;
    }
    if (found)
        connection_drain(found);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* The first byte of each line chooses the client that sends the rest. If it is odd, and alone, that
 * client hangs up. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    job_state *job = job_new(RANKS);
    job->id = 1;
    int ends[CLIENTS][2];
    for (int i = 0; i < CLIENTS; i++) {
        CHECK_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends[i]), 0);
        connection_open(ends[i][0], i < RANKS ? &job->ranks[i] : NULL);
    }
    for (const uint8_t *end = data + size; data < end;) {
        const uint8_t *newline = memchr(data, '\n', end - data);
        size_t length = (newline ? newline + 1 : end) - data;
        const int *pair = ends[data[0] % CLIENTS];
        if (length == 2 && data[0] % 2)
            shutdown(pair[1], SHUT_RDWR);
        send(pair[1], data + 1, length - 1, MSG_DONTWAIT | MSG_NOSIGNAL);
        serve(pair[0]);
        CHECK(job->in_barrier >= 0 && job->in_barrier + job->gone <= RANKS);
        data += length;
    }
    OPAL_LIST_EACH (client, &all_connections, connection, link) {
        connection_close(client);
    }
    OPAL_LIST_EACH (each, &all_jobs, job_state, link) {
        job_free(each);
    }
    for (int i = 0; i < CLIENTS; i++)
        close(ends[i][1]);
    return 0;
}
