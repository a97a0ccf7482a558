/* The options that map, rank and bind, and that show the result. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ompi/tools/mpirun/cli/table.h"
#include "opal/param/text.h"

static void set_map_by(const char *name, char **values)
{
    options_check(name, policy_read_map_by(&options.placement, values[0]));
}

static void set_rank_by(const char *name, char **values)
{
    options_check(name, policy_read_rank_by(&options.placement, values[0]));
}

static void set_bind_to(const char *name, char **values)
{
    options_check(name, policy_read_bind_to(&options.placement, values[0]));
}

static void set_ranks_per_host(const char *name, char **values)
{
    if (opal_words_find("all,allcores", values[0]) < 0)
        options.placement.ranks_per_host = options_number(name, values[0], 1);
    else
        options_apply("--map-by ppr:1:%s", strcasecmp(values[0], "all") ? "core" : "hwthread");
}

/* As in Open MPI, the ranks are bound to their package unless --bind-to says otherwise. */
static void set_ranks_per_package(const char *name, char **values)
{
    options_number(name, values[0], 1);
    options_apply("--map-by ppr:%s:package", values[0]);
    if (options.placement.binding == BIND_SHARE && options.placement.ranks_per_unit)
        policy_read_bind_to(&options.placement, "package");
}

/* The name may hold what --map-by would take for a separator. */
static void set_rankfile(const char *name, char **values)
{
    if (options_source.is_default && options_has("--map-by"))
        return;
    options_apply("--map-by rankfile", NULL);
    options.placement.file = values[0];
}

/* Takes a host's position, or (FIRST,HOSTS,RANKS) for consecutive hosts of so many ranks each. */
static bool read_block(const char **text, int64_t block[3])
{
    bool is_block = **text == '(';
    block[1] = block[2] = 1;
    for (int i = 0; i < (is_block ? 3 : 1); i++) {
        const char *start = *text + is_block;
        block[i] = strtol(start, (char **)text, 10);
        if (*text == start || block[i] < (i > 0) || block[i] > JOB_SIZE_MAX ||
            (is_block && **text != (i < 2 ? ',' : ')')))
            return false;
    }
    *text += is_block;
    return !**text || *(*text)++ == ',';
}

/* Hydra's map is a sequence of relative hosts. */
static void set_rankmap(const char *name, char **values)
{
    static char *hosts;
    FILE *list = open_memstream(&hosts, &(size_t){0});
    const char *text = values[0];
    int64_t block[3], ranks = 0;
    do {
        if (!list || !read_block(&text, block) || (ranks += block[1] * block[2]) > JOB_SIZE_MAX)
            options_refuse("%s takes a list like 0,0,1 or (0,2,4), not \"%s\".", name, values[0]);
        for (int64_t rank = 0; rank < block[1] * block[2]; rank++)
            fprintf(list, "+n%d,", (int)(block[0] + rank / block[2]));
    } while (*text);
    fclose(list);
    options_apply("--map-by seq", NULL);
    options.placement.sequence = hosts;
}

static const char *checked_list(const char *name, const char *list)
{
    if (!policy_is_list(list, ","))
        options_refuse("%s takes a list like 0-3,8, not \"%s\".", name, list);
    return list;
}

static void set_cpu_list(const char *name, char **values)
{
    options.placement.cpu_list = checked_list(name, values[0]);
}

static void set_cpu_set(const char *name, char **values)
{
    options.placement.cpu_set = checked_list(name, values[0]);
}

static void allow_oversubscribing(const char *name, char **values)
{
    policy_read_map_by(&options.placement, ":OVERSUBSCRIBE");
}

static void set_memory_policy(const char *name, char **values)
{
    if (opal_words_find("none,firsttouch", values[0]) < 0)
        options_ignore(name, "memory lies where it is first touched. For another policy, use "
                             "numactl, as in --exec-agent \"numactl --interleave=all\"");
}

static void set_display(const char *name, char **values)
{
    texts topics = {0};
    texts_split(&topics, values[0], ",:");
    for (size_t i = 0; i < topics.count; i++) {
        char *topic = topics.items[i];
        topic[strcspn(topic, "=")] = '\0';
        if (opal_words_find("allocation,alloc,all,alloc-devel", topic) >= 0)
            options.placement.show_allocation = true;
        else if (opal_words_find("bindings,binding,bind,map,map-devel,map-diffable", topic) >= 0)
            options.placement.show_bindings = true;
        else if (opal_words_find("topo,topology,cpus", topic) >= 0)
            options.placement.show_topology = true;
        else if (opal_words_find("parseable,parsable", topic) < 0)
            options_choose(name, topic, "allocation, bindings, map, topo");
    }
    texts_free(&topics);
}

const option placement_options[] = {
    {"-ppn -N -npernode -perhost -grr", "N", "Start N ranks on each host",
     .apply = set_ranks_per_host, .job_wide = true},
    {"--npersocket --nperpackage", "N", "Start N ranks on each package",
     .apply = set_ranks_per_package},
    {"--map-by", "UNIT[:PE=N]", "Deal ranks out by UNIT, slot, node, ppr:N:UNIT or seq",
     .apply = set_map_by, .job_wide = true},
    {"--rank-by", "ORDER", "Number them by slot, node, fill, span or a UNIT", .apply = set_rank_by,
     .job_wide = true},
    {"--bind-to", "UNIT", "none, hwthread, core, l3cache, numa, package or user:LIST",
     .apply = set_bind_to, .job_wide = true},
    {"--rankfile -rf", "FILE", "Take each rank's host and cores from FILE", .apply = set_rankfile},
    {"-rankmap", "LIST", .apply = set_rankmap},
    {"--rankfile-physical", .flag = &options.placement.physical},
    {"--cpus-per-rank -cpus-per-proc", "N", "Give each rank N cores",
     .number = &options.placement.cpus_per_rank, .job_wide = true},
    {"--cpu-list", "LIST", "Use only these processors of the kernel's, such as 0-3,8",
     .apply = set_cpu_list, .job_wide = true},
    {"--cpu-set --slot-list", "LIST", "Use only these cores, counted from 0", .apply = set_cpu_set,
     .job_wide = true},
    {"--use-hwthread-cpus", NULL, "Count hardware threads as cores",
     .flag = &options.placement.use_threads},
    {"--nooversubscribe", NULL, "Refuse to start more ranks than there are slots",
     .flag = &options.placement.no_oversubscribe},
    {"--oversubscribe", .apply = allow_oversubscribing},
    {"--report-bindings --display-map --display-devel-map --display-diffable-map -print-rank-map",
     NULL, "Print each rank's host and processors", .flag = &options.placement.show_bindings},
    {"--display", "WHAT", "Print the allocation, the bindings or the topo", .apply = set_display},
    {"--display-allocation --display-devel-allocation", .flag = &options.placement.show_allocation},
    {"--display-topo", .flag = &options.placement.show_topology},
    {"--do-not-launch", NULL, "Print where the ranks would run, and start none",
     .flag = &options.placement.do_not_launch},
    {"-membind", "POLICY", .apply = set_memory_policy},

    {"--pernode", .same_as = "-ppn 1"},
    {"--ppr", "N:UNIT", .same_as = "--map-by ppr:%s"},
    {"--bynode -rr", .same_as = "--map-by node"},
    {"--byslot", .same_as = "--map-by slot"},
    {"--bycore", .same_as = "--map-by core"},
    {"--bysocket", .same_as = "--map-by package"},
    {"--loadbalance", .same_as = "--map-by node --rank-by slot"},
    {"--bind-to-none", .same_as = "--bind-to none"},
    {"--bind-to-core", .same_as = "--bind-to core"},
    {"--bind-to-socket", .same_as = "--bind-to package"},
    {"-binding", "SPEC", .apply = set_intel_binding},
    {"-topolib", "NAME", .help = NULL},
    {"--cartofile -cf", "FILE", .ignored = "hwloc describes the hosts"},
    {0},
};

void placement_finish(void)
{
    const placement_policy *policy = &options.placement;
    bool has_rankfile = policy->mapping == MAP_RANKFILE;
    bool is_listed = has_rankfile || policy->mapping == MAP_SEQUENTIAL;
    if (policy->file && !is_listed)
        options_refuse(
            "a file of ranks goes with \"--map-by rankfile\" or seq, and no other mapping.");
    if (is_listed && policy->ranks_per_host)
        options_ignore("-ppn", "the file says where each rank runs");
    if (has_rankfile && policy->ranking != RANK_AS_MAPPED)
        options_ignore("--rank-by", "the rank file numbers the ranks");
    if (has_rankfile && (policy->cpus_per_rank || policy->cpu_list || policy->cpu_set))
        options_ignore("PE=N and lists of processors", "the rank file binds the ranks");
    if (policy->cpus_per_rank && policy->binding == BIND_USER)
        options_ignore("PE=N", "the list after user: binds the ranks");
    if (policy->bind_width && policy->cpus_per_rank)
        options_ignore("the number after --bind-to", "PE=N says how many cores a rank gets");
}
