/* Sums up the word of a host's blocked ranks, and asks them for their states. */
#include "ompi/tools/mpirun/daemon/blocked.h"

#include <limits.h>

#include "ompi/diagnose/picture.h"
#include "ompi/tools/mpirun/tree/node.h"
#include "opal/util/hex.h"

/* What the ranks have said since we last told mpirun. */
static struct {
    int number, last_running;
    bool changed, unproven;
    uint64_t jobs[BLOCKED_JOBS_MAX]; /* other ones, that they are connected to */
    size_t job_count;
} round_so_far = {.number = 1};

static bool note_jobs(const char *hex)
{
    uint64_t names[BLOCKED_JOBS_MAX];
    ssize_t bytes = opal_hex_decode(hex, names, sizeof names);
    for (ssize_t i = 0; i < bytes / (ssize_t)sizeof *names; i++) {
        size_t at = 0;
        while (at < round_so_far.job_count && round_so_far.jobs[at] != names[i])
            at++;
        if (at == BLOCKED_JOBS_MAX)
            return false;
        round_so_far.jobs[at] = names[i];
        round_so_far.job_count = OPAL_MAX(round_so_far.job_count, at + 1);
    }
    return bytes >= 0;
}

static void end_round_if_complete(void)
{
    int shortest = INT_MAX, running = 0;
    EACH_LOCAL_RANK(rank)
    {
        if (!rank->pid)
            continue;
        if (rank->blocked.round != round_so_far.number)
            return;
        shortest = OPAL_MIN(shortest, rank->blocked.seconds);
        running++;
    }
    bool changed = round_so_far.changed || running != round_so_far.last_running;
    message *summary = MESSAGE(MESSAGE_BLOCKED, changed, round_so_far.unproven, shortest);
    pack_bytes(summary, round_so_far.jobs, round_so_far.job_count * sizeof *round_so_far.jobs);
    node_send(summary);
    round_so_far.number++;
    round_so_far.last_running = running;
    round_so_far.changed = round_so_far.unproven = false;
    round_so_far.job_count = 0;
}

void blocked_note_wait(connection *client, const opal_pmi_line *line)
{
    if (!note_jobs(opal_pmi_field(line, "jobs"))) {
        round_so_far.changed = true;
        round_so_far.job_count = 0;
    }
    local_rank *rank = client->rank;
    int wait = opal_pmi_number(line, "wait", 0);
    round_so_far.changed |= wait != rank->blocked.wait;
    round_so_far.unproven |= opal_pmi_number(line, "unproven", 0) != 0;
    rank->blocked.wait = wait;
    rank->blocked.round = round_so_far.number;
    rank->blocked.seconds = opal_pmi_number(line, "seconds", 0);
    end_round_if_complete();
}

static void send_state(int ticket, const local_rank *rank, ompi_presence presence,
                       const ompi_state *state)
{
    message *answer = MESSAGE(MESSAGE_STATE, ticket, rank->job->spec.id, rank->number, presence);
    pack_bytes(answer, state, state ? sizeof *state : 0);
    node_send(answer);
}

void blocked_note_state(connection *client, const opal_pmi_line *line)
{
    ompi_state state;
    if (opal_hex_decode(opal_pmi_field(line, "state"), &state, sizeof state) == sizeof state)
        send_state(opal_pmi_number(line, "ticket", 0), client->rank, OMPI_SILENT, &state);
}

void blocked_take_query(message *in)
{
    int ticket = unpack_int(in, 0, INT_MAX);
    EACH_LOCAL_RANK(rank)
    {
        const rank_status *status = &rank->status;
        if (status->open && rank->client && rank->client->extended)
            connection_send(rank->client, "cmd=sonde_query ticket=%d", ticket);
        else if (status->open)
            send_state(ticket, rank, OMPI_SILENT, NULL);
        else if (status->ended)
            send_state(ticket, rank, OMPI_EXITED, NULL);
        else
            send_state(ticket, rank, status->started ? OMPI_FINALISED : OMPI_UNSTARTED, NULL);
    }
}
