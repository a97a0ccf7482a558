/* Deals ranks out to hosts: in blocks that fill the slots, or in turn for "--map-by node". */
#include "ompi/tools/mpirun/placement/layout.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "ompi/tools/mpirun/cli/options.h"
#include "ompi/tools/mpirun/placement/placement.h"
#include "opal/pmi/wire.h"

enum { LONGEST_VARIABLE = 32 * OPAL_KIB };

/* The hosts that the options give one program. */
typedef struct wish {
    host_list named, filed;
} wish;

static wish *wishes;
static int wish_count;
static job_layout layout;

static wish *wish_of(int app)
{
    for (; wish_count <= app; wish_count++) {
        wishes = opal_resize(wishes, wish_count + 1, sizeof *wishes);
        wishes[wish_count] = (wish){0};
    }
    return &wishes[app];
}

void layout_add_hosts(int app, const char *text)
{
    opal_verdict verdict = hosts_read_text(&wish_of(app)->named, text);
    if (!verdict.ok)
        options_refuse("--host: %s.", verdict.reason);
}

void layout_add_file(int app, const char *path)
{
    opal_text_file file = options_read_file("host", path);
    opal_verdict verdict = hosts_read_file(&wish_of(app)->filed, &file);
    if (!verdict.ok)
        options_refuse("cannot use the host file %s: %s. A line is HOST, HOST:N or HOST slots=N.",
                       path, verdict.reason);
    free(file.text);
}

/* Each task of a step that runs mpirun keeps to this host. */
static void read_allocation(host_list *list)
{
    const char *names = getenv("SLURM_JOB_NODELIST"), *counts = getenv("SLURM_TASKS_PER_NODE");
    if (!getenv("SLURM_JOB_ID") || !names || !counts ||
        opal_pmi_integer(getenv("SLURM_STEP_NUM_TASKS"), 1) > 1)
        return;
    opal_verdict verdict = hosts_read_text(list, names);
    if (verdict.ok && getenv("SLURM_STEP_NUM_TASKS") && getenv("SLURM_JOB_CPUS_PER_NODE"))
        counts = getenv("SLURM_JOB_CPUS_PER_NODE"); /* the other describes the step's one task */
    if (verdict.ok)
        verdict = hosts_read_slurm_counts(list, counts);
    if (!verdict.ok)
        options_refuse("cannot read Slurm's allocation: %s.", verdict.reason);
    bool in_step = getenv("SLURM_STEP_NUM_TASKS");
    if (list->count == 1 && getenv("SLURMD_NODENAME")) { /* we are on it, whatever Slurm calls it */
        int tasks = list->items[0].slots;
        hosts_free(list);
        if (!in_step)
            hosts_enter(list, "localhost")->slots = tasks;
    }
    /* A count of tasks that have several processors each is not divided by --cpus-per-rank. */
    for (int i = 0; i < list->count; i++)
        list->items[i].has_slots = in_step || !getenv("SLURM_CPUS_PER_TASK");
}

/* With both, --host chooses and the file says how many slots. */
static host_list *hosts_of(int app)
{
    wish *asked = wish_of(app);
    for (int i = 0; i < asked->named.count; i++) {
        host_entry *named = &asked->named.items[i];
        const host_entry *filed = hosts_find(&asked->filed, named->name);
        if (filed && !named->has_slots)
            *named = (host_entry){.name = named->name,
                                  .slots = filed->slots,
                                  .most = filed->most,
                                  .has_slots = filed->has_slots};
    }
    return asked->named.count ? &asked->named : &asked->filed;
}

static int hand_of(const host_entry *host, int per_host)
{
    int each = host->has_slots ? OPAL_MAX(options.cpus_per_rank, 1) : 1;
    return per_host ? per_host : OPAL_MAX(host->slots / each, 1);
}

static int64_t capacity(const host_list *hosts, int per_host)
{
    int64_t ranks = 0;
    for (int i = 0; i < hosts->count; i++)
        ranks += hand_of(&hosts->items[i], per_host);
    return ranks;
}

/* The index in the layout's own list. This host has one entry, under a name that others know. */
static int enter(const host_entry *host)
{
    static const char *own_name;
    if (!own_name && is_this_host(host->name))
        own_name = is_loopback(host->name) ? this_host() : host->name;
    const char *name = is_this_host(host->name) ? own_name : host->name;
    host_entry *entry = hosts_enter(&layout.hosts, name);
    entry->slots = entry->slots ? entry->slots : host->slots;
    return (int)(entry - layout.hosts.items);
}

/* How many ranks each host gets: first what its slots take, and then the rest evenly. */
static int *share_out(const host_list *hosts, int count, int per_host, bool in_turn)
{
    int *shares = opal_alloc(hosts->count, sizeof *shares);
    for (bool within_slots = true; count > 0;) {
        int before = count;
        for (int i = 0; i < hosts->count && count > 0; i++) {
            const host_entry *host = &hosts->items[i];
            int limit = within_slots ? hand_of(host, per_host) : INT32_MAX;
            int room = OPAL_MIN(limit, host->most ? host->most : INT32_MAX) - shares[i];
            int taken = OPAL_MIN(OPAL_MIN(room, count), within_slots && !in_turn ? count : 1);
            shares[i] += taken;
            count -= taken;
            layout.oversubscribed |= shares[i] > host->slots;
        }
        if (count == before && !within_slots)
            options_refuse("the hosts' max_slots leave no room for %d of the ranks.", count);
        within_slots &= count < before;
    }
    return shares;
}

static void deal(const host_list *hosts, int first, int count, int per_host)
{
    bool in_turn = placement_deals_by_host();
    int *shares = share_out(hosts, count, per_host, in_turn);
    for (int i = 0; i < hosts->count; i++)
        enter(&hosts->items[i]);
    for (int rank = first, i = 0; rank < first + count; i = (i + 1) % hosts->count)
        for (int left = in_turn ? OPAL_MIN(shares[i], 1) : shares[i]; left > 0; left--, shares[i]--)
            layout.host_of[rank++] = enter(&hosts->items[i]);
    free(shares);
}

static bool any_hosts(void)
{
    for (int app = 0; app < wish_count; app++)
        if (hosts_of(app)->count)
            return true;
    return false;
}

static void deal_programs(int per_host)
{
    const job_plan *plan = &options.plan;
    layout.host_of = opal_alloc(plan_size(plan), sizeof *layout.host_of);
    for (int app = 0, first = 0; app < plan->app_count;) {
        int owner = app, count = 0;
        do
            count += plan->apps[app++].count;
        while (app < plan->app_count && hosts_of(app)->count == 0);
        deal(hosts_of(owner), first, count, per_host);
        first += count;
    }
}

const job_layout *layout_decide(bool always)
{
    job_plan *plan = &options.plan;
    if (hosts_of(0)->count == 0)
        read_allocation(&wish_of(0)->filed);
    if (!any_hosts() && !always)
        return &layout;
    if (hosts_of(0)->count == 0)
        layout_add_hosts(0, "localhost");

    int per_host = placement_ranks_per_host();
    int64_t ranks = plan->app_count > 1 ? 1 : capacity(hosts_of(0), per_host);
    for (int app = 0; app < plan->app_count; app++)
        if (plan->apps[app].count == 0 && !plan->apps[app].counted)
            plan->apps[app].count = (int)OPAL_MIN(ranks, JOB_SIZE_MAX + 1);
    if (plan_size(plan) > JOB_SIZE_MAX)
        options_refuse("cannot start more than %d ranks.", JOB_SIZE_MAX);
    deal_programs(per_host);

    int64_t slots = 0;
    for (int i = 0; i < layout.hosts.count; i++)
        slots += layout.hosts.items[i].slots;
    options.slots = (int)OPAL_MIN(slots, JOB_SIZE_MAX);
    if (options.show_allocation && !hosts_all_here(&layout.hosts)) {
        puts("Allocated nodes:");
        for (int i = 0; i < layout.hosts.count; i++)
            printf("    %s: slots=%d\n", layout.hosts.items[i].name, layout.hosts.items[i].slots);
        fflush(stdout);
        options.show_allocation = false;
    }
    return &layout;
}

bool layout_leaves_host(const job_layout *decided)
{
    int64_t size = decided->host_of ? plan_size(&options.plan) : 0;
    for (int rank = 0; rank < size; rank++)
        if (!is_this_host(decided->hosts.items[decided->host_of[rank]].name))
            return true;
    return false;
}

char *layout_free_slots(const job_layout *decided)
{
    const host_list *hosts = &decided->hosts;
    int *taken = opal_alloc(hosts->count, sizeof *taken);
    for (int64_t rank = 0, size = plan_size(&options.plan); rank < size; rank++)
        taken[decided->host_of[rank]] += OPAL_MAX(options.cpus_per_rank, 1);
    struct evbuffer *list = opal_pmi_buffer();
    for (int i = 0; i < hosts->count && evbuffer_get_length(list) < LONGEST_VARIABLE; i++) {
        const host_entry *host = &hosts->items[i];
        if (host->slots > taken[i])
            evbuffer_add_printf(list, strchr(host->name, ':') ? "[%s]:%d," : "%s:%d,", host->name,
                                host->slots - taken[i]);
    }
    evbuffer_add(list, "", 1);
    char *text = opal_strdup((const char *)evbuffer_pullup(list, -1));
    evbuffer_free(list);
    free(taken);
    return text;
}
