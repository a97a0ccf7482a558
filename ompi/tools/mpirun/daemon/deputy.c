/* Decides whether a spawned job leaves this host, and writes the deputy's command line. */
#include "ompi/tools/mpirun/daemon/deputy.h"

#include <stdlib.h>
#include <string.h>

#include "ompi/tools/mpirun/cli/options.h"
#include "ompi/tools/mpirun/placement/hostfile.h"
#include "opal/util/paths.h"

static bool is_given(const char *text)
{
    return text && *text;
}

static opal_verdict read_wish(const job_app *app, bool *abroad)
{
    host_list hosts = {0};
    opal_verdict verdict = hosts_read_text(&hosts, app->host ? app->host : "");
    *abroad |= app->count > 0 && (is_given(app->hostfile) || !hosts_all_here(&hosts));
    hosts_free(&hosts);
    return verdict.ok ? verdict : opal_unavailable("the info key host: %.400s", verdict.reason);
}

/* The free slots, if this host has too few of them for a plan that names no host; or NULL. */
static const char *room_elsewhere(const job_plan *plan)
{
    for (int i = 0; i < plan->app_count; i++)
        if (is_given(plan->apps[i].host) || is_given(plan->apps[i].hostfile))
            return NULL;
    const char *text = texts_get(&plan->environment, DEPUTY_FREE_SLOTS);
    host_list hosts = {0};
    bool elsewhere = text && hosts_read_text(&hosts, text).ok && !hosts_all_here(&hosts);
    int64_t here = 0;
    for (int i = 0; i < hosts.count; i++)
        here += is_this_host(hosts.items[i].name) ? hosts.items[i].slots : 0;
    hosts_free(&hosts);
    return elsewhere && plan_size(plan) > here ? text : NULL;
}

static void add_option(texts *words, const char *name, const char *value)
{
    if (is_given(value))
        texts_add_copies(words, (char *[]){(char *)name, (char *)value, NULL});
}

static void add_program(texts *words, const job_app *app)
{
    texts_add(words, opal_format("--exactly=%d", app->count));
    add_option(words, "--host", app->host);
    add_option(words, "--hostfile", app->hostfile);
    add_option(words, "-wdir", app->wdir);
    add_option(words, "-path", app->path);
    for (size_t i = 0; i < app->settings.count; i++)
        add_option(words, "-env", app->settings.items[i]);
    texts_add(words, opal_format("--words=%zu", app->command.count));
    texts_add_copies(words, app->command.items);
}

opal_verdict deputy_consider(job_plan *plan, const char *parent, bool *abroad)
{
    const char *room = room_elsewhere(plan);
    *abroad = room;
    for (int i = 0; i < plan->app_count; i++) {
        opal_verdict verdict = read_wish(&plan->apps[i], abroad);
        if (!verdict.ok)
            return verdict;
    }
    if (!*abroad)
        return opal_available();
    if (options.fault_tolerant)
        return opal_unavailable("--with-ft works on one host only");

    job_plan own = {.environment = plan->environment, .cwd = plan->cwd};
    job_app *deputy = plan_add_app(&own);
    texts *words = &deputy->command;
    deputy->count = 1;
    texts_add(words, opal_format("%s/mpirun", opal_path(OPAL_BINDIR)));
    add_option(words, "--parent", parent);
    texts_add_copies(words, (char *[]){"--stdin=none", "--timeout=0", "--bind-to=none", NULL});
    add_option(words, "--host", room);
    for (int i = 0; i < plan->app_count; i++) {
        const job_app *app = &plan->apps[i];
        if (!room && !is_given(app->host) && !is_given(app->hostfile))
            add_option(words, "--host", this_host());
        add_program(words, app);
    }
    plan->environment = (texts){0};
    plan->cwd = NULL;
    plan_free(plan);
    *plan = own;
    return opal_available();
}
