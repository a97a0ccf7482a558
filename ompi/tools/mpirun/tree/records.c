/* Packs and unpacks the shared records. */
#include "ompi/tools/mpirun/tree/records.h"

#include <limits.h>
#include <sys/wait.h>

const int passed_limits[PASSED_LIMITS] = {RLIMIT_CORE, RLIMIT_STACK, RLIMIT_NOFILE};

void pack_setup(message *out, const daemon_setup *setup)
{
    pack_bytes(out, &setup->fixed, sizeof setup->fixed);
    pack_text(out, setup->cwd);
    pack_texts(out, &setup->environment);
}

void unpack_setup(message *in, daemon_setup *setup)
{
    unpack_exactly(in, &setup->fixed, sizeof setup->fixed);
    setup->cwd = unpack_copy(in);
    unpack_texts(in, &setup->environment);
}

void pack_specification(message *out, const job_specification *job)
{
    pack_number(out, (int64_t)job->id);
    pack_number(out, job->number);
    pack_number(out, job->size);
    pack_number(out, job->universe_size);
    pack_number(out, job->origin);
    pack_text(out, job->parent);
    pack_text(out, job->mapping);
    pack_text(out, job->plan.cwd);
    pack_texts(out, &job->plan.environment);
    pack_number(out, job->plan.app_count);
    for (const job_app *app = job->plan.apps; app < job->plan.apps + job->plan.app_count; app++) {
        pack_texts(out, &app->command);
        pack_texts(out, &app->settings);
        pack_text(out, app->wdir);
        pack_text(out, app->path);
    }
}

void unpack_specification(message *in, job_specification *job)
{
    *job = (job_specification){0};
    job->id = (uint64_t)unpack_number(in);
    job->number = unpack_int(in, 1, INT_MAX);
    job->size = unpack_int(in, 1, JOB_SIZE_MAX);
    job->universe_size = unpack_int(in, 1, INT_MAX);
    job->origin = unpack_int(in, LOCAL_DAEMON, INT_MAX);
    job->parent = unpack_copy(in);
    job->mapping = opal_strdup(unpack_text(in));
    job->plan.cwd = unpack_copy(in);
    unpack_texts(in, &job->plan.environment);
    for (int left = unpack_int(in, 1, INT_MAX); left > 0; left--) {
        job_app *app = plan_add_app(&job->plan);
        unpack_texts(in, &app->command);
        unpack_texts(in, &app->settings);
        app->wdir = unpack_copy(in);
        app->path = unpack_copy(in);
        if (app->command.count == 0)
            message_refuse(in);
    }
}

void pack_status(message *out, const rank_status *status)
{
    pack_number(out, status->round);
    pack_number(out, status->wait_status);
    pack_number(out, status->ended);
    pack_number(out, status->open);
    pack_number(out, status->started);
    pack_number(out, status->world);
    pack_number(out, status->alone);
    pack_number(out, status->aborted);
}

void unpack_status(message *in, rank_status *status)
{
    status->round = unpack_int(in, 0, INT_MAX);
    status->wait_status = unpack_int(in, 0, INT_MAX);
    status->ended = unpack_number(in);
    status->open = unpack_number(in);
    status->started = unpack_number(in);
    status->world = unpack_number(in);
    status->alone = unpack_number(in);
    status->aborted = unpack_number(in);
}

bool rank_has_failed(const rank_status *status)
{
    return status->open || WIFSIGNALED(status->wait_status) ||
           (!status->started && status->wait_status != 0);
}
