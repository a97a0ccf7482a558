/* Lists of hosts build on each other: --host on the host file, and that on the allocation. A list
 * may refer to the one below it: +nN is its host N, +e:N are N hosts that nothing has named yet,
 * and ^NAME leaves a host out. */
#include "ompi/tools/mpirun/placement/selection.h"

#include <stdlib.h>
#include <string.h>

#include "ompi/tools/mpirun/placement/allocation.h"
#include "ompi/tools/mpirun/placement/lines.h"
#include "ompi/tools/mpirun/placement/pool.h"
#include "opal/pmi/wire.h"

typedef struct selector {
    const job_plan *plan;
    const placement_policy *policy;
    int spawner;
    host_list given; /* by the allocation or the defaults, once `has_given` */
    bool has_given;
    host_list named; /* every host of the job so far, for +e */
} selector;

static bool is_set(const char *text)
{
    return text && *text;
}

static bool refers_to_others(const host_list *list)
{
    for (int i = 0; i < list->count; i++)
        if (strchr("+^", list->items[i].name[0]))
            return true;
    return false;
}

/* Adds a host with so many slots, and with what else its entry says. */
static void add_host(host_list *list, const host_entry *source, const host_entry *counts)
{
    host_entry *host = hosts_enter(list, source->name);
    host->slots = OPAL_MIN(host->slots + counts->slots, JOB_SIZE_MAX);
    host->most = OPAL_MIN(host->most + counts->most, JOB_SIZE_MAX);
    host->has_slots |= counts->has_slots;
    host->all_cores |= counts->all_cores;
    host->port = host->port ? host->port : source->port;
    if (source->user && !host->user)
        host->user = opal_strdup(source->user);
    if (source->binding && !host->binding)
        host->binding = opal_strdup(source->binding);
}

/* For a spawn, these are the hosts of the first job. */
static opal_verdict find_given(const selector *job, host_list *list)
{
    const placement_policy *policy = job->policy;
    if (job->spawner != NO_SPAWNER) {
        for (int i = 0; i < pool_count(); i++) {
            const pool_host *host = pool_at(i);
            host_entry entry = {.name = host->name, .slots = host->slots, .most = host->most};
            if (host->slots > 0)
                add_host(list, &entry, &entry);
        }
        return opal_available();
    }
    opal_verdict verdict = allocation_read(list);
    if (verdict.ok && list->count == 0 && policy->default_hosts)
        verdict = hosts_read_text(list, policy->default_hosts);
    if (verdict.ok && list->count == 0 && policy->default_hostfile) /* may hold only comments */
        verdict = lines_read("host", policy->default_hostfile, hosts_read_line, list);
    if (verdict.ok && list->count == 0)
        verdict = hosts_read_text(list, "localhost:*");
    return verdict;
}

static opal_verdict find_relative(const host_list *below, const char *name, const host_entry **host)
{
    int index = opal_pmi_integer(name + strlen("+n"), -1);
    if (index < 0 || index >= below->count)
        return opal_unavailable("%.40s names no host: there are %d, counted from 0", name,
                                below->count);
    *host = &below->items[index];
    return opal_available();
}

static opal_verdict add_empty(const selector *job, host_list *result, const host_list *list,
                              const host_list *below, const host_entry *wish)
{
    int found = 0, wanted = wish->has_slots ? wish->slots : below->count;
    for (const host_entry *host = below->items; host < below->items + below->count; host++) {
        if (found < wanted && !hosts_find(&job->named, host->name) &&
            !hosts_find(result, host->name) && !hosts_find(list, host->name)) {
            add_host(result, host, host);
            found++;
        }
    }
    if (found == 0 || (wish->has_slots && found < wanted))
        return opal_unavailable("+e asks for more empty hosts than the %d that are left", found);
    return opal_available();
}

static bool is_excluded(const host_list *list, const char *name)
{
    char *negated = opal_format("^%s", name);
    bool found = hosts_find(list, negated);
    free(negated);
    return found;
}

/* Replaces the list by the hosts that it means. A host that it names without slots gets those of
 * the list below if `takes_slots`. */
static opal_verdict resolve(const selector *job, host_list *list, const host_list *below,
                            bool takes_slots)
{
    host_list chosen = {0}, result = {0};
    opal_verdict verdict = opal_available();
    for (const host_entry *wish = list->items; verdict.ok && wish < list->items + list->count;
         wish++) {
        const host_entry *known = hosts_find(below, wish->name);
        if (strcasecmp(wish->name, "+e") == 0) {
            verdict = add_empty(job, &chosen, list, below, wish);
        } else if (wish->name[0] == '+') {
            verdict = find_relative(below, wish->name, &known);
            if (verdict.ok)
                add_host(&chosen, known, wish->has_slots ? wish : known);
        } else if (wish->name[0] != '^') {
            add_host(&chosen, wish, known && takes_slots && !wish->has_slots ? known : wish);
            if (known)
                add_host(&chosen, known, &(host_entry){0});
        }
    }
    const host_list *source = chosen.count > 0 ? &chosen : below;
    for (int i = 0; i < source->count; i++)
        if (!is_excluded(list, source->items[i].name))
            add_host(&result, &source->items[i], &source->items[i]);
    hosts_free(&chosen);
    hosts_free(list);
    *list = result;
    return verdict;
}

static opal_verdict read_given(selector *job)
{
    if (job->has_given)
        return opal_available();
    job->has_given = true;
    opal_verdict verdict = find_given(job, &job->given);
    if (verdict.ok && refers_to_others(&job->given))
        verdict = resolve(job, &job->given, &(host_list){0}, false);
    return verdict;
}

static opal_verdict read_file(const selector *job, host_list *list, const char *names)
{
    const char *cwd = job->plan->cwd;
    texts files = {0};
    texts_split(&files, names, HOSTFILE_SEPARATOR);
    opal_verdict verdict = opal_available();
    for (size_t i = 0; verdict.ok && i < files.count; i++) {
        const char *name = files.items[i];
        char *path = cwd && *name != '/' ? opal_format("%s/%s", cwd, name) : opal_strdup(name);
        verdict = hosts_read_file(list, path);
        free(path);
    }
    texts_free(&files);
    return verdict;
}

/* The allocation is read only if it is needed. */
static opal_verdict resolve_on_given(selector *job, host_list *list)
{
    if (list->count > 0 && !refers_to_others(list))
        return opal_available();
    opal_verdict verdict = read_given(job);
    return verdict.ok ? resolve(job, list, &job->given, false) : verdict;
}

static opal_verdict read_named(const selector *job, host_list *list, const char *text)
{
    opal_verdict verdict = hosts_read_text(list, text);
    if (verdict.ok && list->count == 0)
        verdict = opal_unavailable("it names no host");
    if (verdict.ok)
        return verdict;
    return opal_unavailable(
        "%s: %.400s", job->spawner == NO_SPAWNER ? "--host" : "the info key host", verdict.reason);
}

/* With both, --host chooses and the file says how many slots. */
static opal_verdict hosts_of(selector *job, const job_app *app, host_list *list)
{
    opal_verdict verdict = is_set(app->host) ? read_named(job, list, app->host) : opal_available();
    if (!verdict.ok || !is_set(app->hostfile))
        return verdict.ok ? resolve_on_given(job, list) : verdict;
    host_list filed = {0};
    verdict = read_file(job, &filed, app->hostfile);
    if (verdict.ok)
        verdict = resolve_on_given(job, &filed);
    if (verdict.ok)
        verdict = resolve(job, list, &filed, true);
    hosts_free(&filed);
    return verdict;
}

static void add_candidate(app_group *group, candidate added)
{
    if ((group->count & (group->count - 1)) == 0)
        group->candidates =
            opal_resize(group->candidates, 2 * (size_t)group->count + 1, sizeof added);
    group->candidates[group->count++] = added;
}

static candidate candidate_for(const placement_policy *policy, const host_entry *entry, int host)
{
    int slots = !entry->has_slots && entry->slots == 1 ? policy->default_slots : 0;
    return (candidate){.host = host,
                       .slots = slots > 0 ? slots : entry->slots,
                       .most = entry->most,
                       .all_cores = entry->all_cores || slots == SLOT_FOR_EACH_CORE,
                       .binding = entry->binding ? opal_strdup(entry->binding) : NULL};
}

static int by_slots(const void *first, const void *second, void *order)
{
    const candidate *a = first, *b = second;
    return a->slots != b->slots ? (a->slots - b->slots) * *(int *)order : a->host - b->host;
}

static opal_verdict select_by_slots(selector *job, app_group *group)
{
    const placement_policy *policy = job->policy;
    host_list list = {0};
    opal_verdict verdict = hosts_of(job, &job->plan->apps[group->first_app], &list);
    for (const host_entry *entry = list.items; verdict.ok && entry < list.items + list.count;
         entry++) {
        int host = pool_enter(entry);
        hosts_enter(&job->named, entry->name);
        if (pool_at(host)->lost || (policy->no_local && host == POOL_THIS_HOST) ||
            (policy->host_limit && group->count == policy->host_limit))
            continue;
        add_candidate(group, candidate_for(policy, entry, host));
    }
    hosts_free(&list);
    if (verdict.ok && group->count == 0)
        return opal_unavailable(policy->no_local ? "no host is left, since none may be mpirun's own"
                                                 : "every host that is named is lost or left out");
    if (verdict.ok && policy->host_order)
        qsort_r(group->candidates, group->count, sizeof(candidate), by_slots,
                &(int){policy->host_order});
    return verdict;
}

/* A spawn that names no host stays with its root, unless that has too few slots and others have. */
static void select_free_slots(const selector *job, app_group *group)
{
    const pool_host *root = pool_at(job->spawner);
    int64_t ranks = 0;
    for (int i = 0; i < group->app_count; i++)
        ranks += job->plan->apps[group->first_app + i].count;
    for (int i = 0; ranks > root->slots - root->in_use && i < pool_count(); i++) {
        const pool_host *host = pool_at(i);
        if (host->slots > host->in_use && !host->lost)
            add_candidate(group, (candidate){.host = i, .slots = host->slots, .most = host->most});
    }
    if (group->count == 0)
        add_candidate(group,
                      (candidate){.host = job->spawner, .slots = root->slots, .most = root->most});
}

/* Adds a candidate for one rank. `below` is read when a relative name first needs it. */
static opal_verdict add_rank(selector *job, app_group *group, const host_entry *entry,
                             host_list *below, const job_app *app)
{
    opal_verdict verdict = opal_available();
    if (entry->name[0] == '^' || strcasecmp(entry->name, "+e") == 0)
        return opal_unavailable("seq takes one host on each line, not %.80s", entry->name);
    if (entry->name[0] == '+') {
        if (below->count == 0)
            verdict = hosts_of(job, app, below);
        if (verdict.ok)
            verdict = find_relative(below, entry->name, &entry);
    }
    if (!verdict.ok)
        return verdict;
    const host_entry *known = hosts_find(below, entry->name);
    int host = pool_enter(known ? known : entry);
    if (host != POOL_THIS_HOST || !job->policy->no_local)
        add_candidate(group, (candidate){.host = host, .slots = 1});
    else if (job->policy->mapping == MAP_RANKFILE)
        return opal_unavailable("the rank file names mpirun's own host, which --nolocal forbids");
    return verdict;
}

static opal_verdict select_by_rankfile(selector *job, app_group *group, rankfile *file)
{
    const job_app *app = job->plan->apps;
    if (!job->policy->file)
        return opal_unavailable("--map-by rankfile needs :FILE=PATH");
    host_list below = {0};
    opal_verdict verdict = rankfile_read(file, job->policy->file);
    if (verdict.ok && (is_set(app->host) || is_set(app->hostfile)))
        verdict = hosts_of(job, app, &below); /* for the users and ports */
    for (int rank = 0; verdict.ok && rank < file->count; rank++)
        verdict = add_rank(job, group, &file->hosts.items[file->ranks[rank].host], &below, app);
    hosts_free(&below);
    return verdict;
}

static opal_verdict select_in_sequence(selector *job, app_group *group)
{
    job_app rest = job->plan->apps[group->first_app]; /* the options that are not the sequence */
    host_list own = {0}, below = {0};
    const host_list *lines = &own;
    opal_verdict verdict;
    if (job->policy->sequence) {
        verdict = hosts_read_text(&own, job->policy->sequence);
    } else if (job->policy->file) {
        verdict = read_file(job, &own, job->policy->file);
    } else if (is_set(rest.host)) {
        verdict = read_named(job, &own, rest.host);
        rest.host = NULL;
    } else if (is_set(rest.hostfile)) {
        verdict = read_file(job, &own, rest.hostfile);
        rest.hostfile = NULL;
    } else {
        verdict = read_given(job);
        lines = &job->given;
    }
    for (int i = 0; verdict.ok && i < lines->mention_count; i++)
        verdict = add_rank(job, group, &lines->items[lines->mentions[i]], &below, &rest);
    hosts_free(&own);
    hosts_free(&below);
    if (verdict.ok && group->count == 0)
        return opal_unavailable("no host is left, since none may be mpirun's own");
    return verdict;
}

static bool names_hosts(const job_app *app)
{
    return is_set(app->host) || is_set(app->hostfile);
}

/* On the command line, hosts hold until a later program names others. */
static bool shares_hosts(const selector *job, const job_app *first, const job_app *app)
{
    if (job->policy->mapping == MAP_RANKFILE || job->policy->file || job->policy->sequence)
        return true;
    if (!names_hosts(app))
        return job->spawner == NO_SPAWNER || !names_hosts(first);
    return !is_set(app->host) && !is_set(first->host) && is_set(first->hostfile) &&
           strcmp(app->hostfile, first->hostfile) == 0;
}

opal_verdict selection_make(host_selection *selection, const job_plan *plan,
                            const placement_policy *policy, int spawner)
{
    selector job = {.plan = plan, .policy = policy, .spawner = spawner};
    selection->groups = opal_alloc(plan->app_count, sizeof *selection->groups);
    opal_verdict verdict = opal_available();
    for (int app = 0; verdict.ok && app < plan->app_count;) {
        const job_app *first = &plan->apps[app];
        app_group *group = &selection->groups[selection->count++];
        group->first_app = app;
        do
            app++;
        while (app < plan->app_count && shares_hosts(&job, first, &plan->apps[app]));
        group->app_count = app - group->first_app;

        if (policy->mapping == MAP_RANKFILE)
            verdict = select_by_rankfile(&job, group, &selection->rankfile);
        else if (policy->mapping == MAP_SEQUENTIAL)
            verdict = select_in_sequence(&job, group);
        else if (spawner != NO_SPAWNER && !names_hosts(first))
            select_free_slots(&job, group);
        else
            verdict = select_by_slots(&job, group);
    }
    hosts_free(&job.given);
    hosts_free(&job.named);
    return verdict;
}

void selection_free(host_selection *selection)
{
    for (app_group *group = selection->groups; selection->count > 0; group++, selection->count--) {
        for (int i = 0; i < group->count; i++)
            free(group->candidates[i].binding);
        free(group->candidates);
    }
    free(selection->groups);
    rankfile_free(&selection->rankfile);
    *selection = (host_selection){0};
}
