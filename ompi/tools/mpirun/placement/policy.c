/* Reads the values of --map-by, --rank-by and --bind-to, in Open MPI's and in Hydra's forms. */
#include "ompi/tools/mpirun/placement/policy.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "ompi/tools/mpirun/texts.h"
#include "opal/param/text.h"
#include "opal/pmi/wire.h"
#include "opal/util/message.h"

#define UNITS "hwthread, core, l1cache, l2cache, l3cache, numa, package, socket, node"

static const char *const level_names[LEVELS] = {
    [LEVEL_NODE] = "node,machine,board",
    [LEVEL_PACKAGE] = "package,socket,sockets,skt",
    [LEVEL_NUMA] = "numa,numanode",
    [LEVEL_L3] = "l3cache,l3,l3dcache,l3ucache,cache3,cache",
    [LEVEL_L2] = "l2cache,l2,l2dcache,l2ucache,cache2",
    [LEVEL_L1] = "l1cache,l1,l1dcache,l1ucache,l1icache,cache1",
    [LEVEL_CORE] = "core,cores",
    [LEVEL_THREAD] = "hwthread,hwthreads,hwt,thread,threads,pu",
};

static texts kept; /* policies point into these */

static const char *keep(const char *text)
{
    texts_add(&kept, opal_strdup(text));
    return kept.items[kept.count - 1];
}

static bool is(const char *word, const char *names)
{
    return opal_words_find(names, word) >= 0;
}

/* Open MPI takes the beginning of a word for the whole. */
static bool abbreviates(const char *word, const char *name)
{
    return strlen(word) >= 3 && strncasecmp(word, name, strlen(word)) == 0;
}

static const char *after(const char *word, const char *prefix)
{
    return strncasecmp(word, prefix, strlen(prefix)) == 0 ? word + strlen(prefix) : NULL;
}

static bool read_level(const char *word, hardware_level *level)
{
    for (hardware_level next = 0; next < LEVELS; next++) {
        if (is(word, level_names[next]) || abbreviates(word, level_names[next])) {
            *level = next;
            return true;
        }
    }
    return false;
}

static opal_verdict unknown(const char *word, const char *valid)
{
    static const char *const devices[] = {"pci", "gpu", "ib", "en", "eth", "hfi", "mlx"};
    for (size_t i = 0; i < OPAL_LENGTH(devices); i++) {
        const char *rest = after(word, devices[i]);
        if (rest && (!*rest || isdigit((unsigned char)*rest)))
            return opal_unavailable("cannot place ranks near a device (\"%.40s\"). Use numa, or "
                                    "name the processors near it with --cpu-list",
                                    word);
    }
    return opal_unavailable("does not take \"%.80s\". Valid values: %s", word, valid);
}

static opal_verdict read_count(const char *what, const char *text, int *count)
{
    *count = opal_pmi_integer(text, 0);
    if (*count < 1)
        return opal_unavailable("takes a whole number from 1 up for %s, not \"%.40s\"", what, text);
    return opal_available();
}

bool policy_is_list(const char *text, const char *separators)
{
    for (int first, last; hardware_next_range(&text, &first, &last); text++) {
        if (!*text)
            return true;
        if (!strchr(separators, *text))
            break;
    }
    return false;
}

/* Cuts the next word off, or returns "". A comma ends it too, unless a list of numbers goes on. */
static const char *next_word(char **rest)
{
    char *word = *rest + strspn(*rest, ":, "), *end = word;
    while (*end && *end != ':' && (*end != ',' || isdigit((unsigned char)end[1])))
        end++;
    *rest = *end ? end + 1 : end;
    *end = '\0';
    return word;
}

static opal_verdict read_map_modifier(placement_policy *policy, const char *word)
{
    const char *value;
    if ((value = after(word, "pe=")))
        return read_count("PE", value, &policy->cpus_per_rank);
    if (isdigit((unsigned char)*word))
        return read_count("the units", word, &policy->map_width);
    if ((value = after(word, "pe-list="))) {
        if (!policy_is_list(value, ","))
            return opal_unavailable("takes a list like 0-3,8 for PE-LIST, not \"%.80s\"", value);
        policy->cpu_set = keep(value);
        if (policy->binding == BIND_SHARE)
            policy->binding = BIND_LIST;
    } else if ((value = after(word, "file="))) {
        policy->file = keep(value);
    } else if (abbreviates(word, "ordered")) {
        policy->binding = BIND_ORDERED;
    } else if (abbreviates(word, "span")) {
        policy->span = true;
    } else if (abbreviates(word, "oversubscribe")) {
        policy->oversubscribe = policy->overload = true;
        policy->no_oversubscribe = false;
    } else if (abbreviates(word, "overload-allowed")) {
        policy->overload = true;
    } else if (abbreviates(word, "nooversubscribe")) {
        policy->no_oversubscribe = true;
    } else if (abbreviates(word, "nolocal")) {
        policy->no_local = true;
    } else if (abbreviates(word, "hwtcpus") || abbreviates(word, "corecpus")) {
        policy->use_threads = abbreviates(word, "hwtcpus");
    } else if (is(word, "report,display,displaydevel")) {
        policy->show_bindings = true;
    } else if (is(word, "displayalloc")) {
        policy->show_allocation = true;
    } else if (is(word, "donotlaunch")) {
        policy->do_not_launch = true;
    } else if (abbreviates(word, "inherit")) {
        opal_warn("ignores INHERIT: spawned ranks take the free slots, and are not bound. To place "
                  "them, use the info key host.");
    } else if (!abbreviates(word, "noinherit") && !abbreviates(word, "if-supported")) {
        return opal_unavailable(
            "has no modifier \"%.80s\". Valid ones: PE=N, SPAN, OVERSUBSCRIBE, "
            "NOOVERSUBSCRIBE, OVERLOAD, NOLOCAL, HWTCPUS, CORECPUS, FILE=PATH, ORDERED",
            word);
    }
    return opal_available();
}

static opal_verdict read_ppr(placement_policy *policy, char **rest)
{
    int count;
    opal_verdict verdict = read_count("ppr", next_word(rest), &count);
    const char *unit = next_word(rest);
    if (verdict.ok && !read_level(unit, &policy->map_level))
        return unknown(unit, UNITS);
    if (policy->map_level == LEVEL_NODE)
        policy->ranks_per_host = count;
    else
        policy->ranks_per_unit = count;
    return verdict;
}

/* Such as dist:mlx5_0,span or dist:DEVICE=mlx5_0. */
static opal_verdict read_distance(placement_policy *policy, char **rest)
{
    opal_warn(
        "maps by numa in place of dist, since it does not look for devices. To keep near one, "
        "use --cpu-list.");
    policy->map_level = LEVEL_NUMA;
    opal_verdict verdict = opal_available();
    for (const char *word; verdict.ok && *(word = next_word(rest));)
        if (after(word, "pe=") || is(word, "span"))
            verdict = read_map_modifier(policy, word);
    return verdict;
}

static opal_verdict read_mapping(placement_policy *policy, char **rest)
{
    const char *word = next_word(rest);
    policy->mapping = MAP_BY_SLOT;
    policy->map_level = LEVEL_NODE;
    policy->ranks_per_unit = policy->map_width = 0;
    if (is(word, "ppr"))
        return read_ppr(policy, rest);
    if (strchr(word, '=') || is(word, "oversubscribe,nooversubscribe,nolocal,hwtcpus"))
        return read_map_modifier(policy, word);
    if (is(word, "dist"))
        return read_distance(policy, rest);
    if (is(word, "node"))
        policy->mapping = MAP_BY_NODE;
    else if (abbreviates(word, "sequential"))
        policy->mapping = MAP_SEQUENTIAL;
    else if (abbreviates(word, "rankfile"))
        policy->mapping = MAP_RANKFILE;
    else if (!is(word, "slot,none") && !read_level(word, &policy->map_level))
        return unknown(word, UNITS ", slot, ppr:N:UNIT, seq, rankfile:FILE=PATH, pe-list=LIST");
    return opal_available();
}

opal_verdict policy_read_map_by(placement_policy *policy, const char *text)
{
    char *copy = opal_strdup(text), *rest = copy;
    opal_verdict verdict = *text == ':' ? opal_available() : read_mapping(policy, &rest);
    for (const char *word; verdict.ok && *(word = next_word(&rest));)
        verdict = read_map_modifier(policy, word);
    policy->use_threads |= policy->map_level == LEVEL_THREAD;
    free(copy);
    return verdict;
}

opal_verdict policy_read_rank_by(placement_policy *policy, const char *text)
{
    char *copy = opal_strdup(text), *rest = copy;
    const char *word = next_word(&rest);
    opal_verdict verdict = opal_available();
    policy->rank_level = LEVEL_NODE;
    policy->ranking = is(word, "node") ? RANK_SPAN : RANK_IN_TURN;
    policy->ranks_by_map_level = is(word, "fill,span");
    if (!policy->ranks_by_map_level) {
        if (!is(word, "slot") && !read_level(word, &policy->rank_level))
            verdict = unknown(word, "slot, fill, span, " UNITS);
        word = next_word(&rest);
    }
    for (; verdict.ok && *word; word = next_word(&rest)) {
        if (!is(word, "fill,span"))
            verdict = opal_unavailable("has no modifier \"%.80s\". Valid ones: SPAN, FILL", word);
        policy->ranking = is(word, "fill") ? RANK_FILL : RANK_SPAN;
    }
    free(copy);
    return verdict;
}

static opal_verdict read_binding(placement_policy *policy, char **rest)
{
    const char *word = next_word(rest);
    policy->bind_width = 0;
    if (is(word, "none,no,off,slot")) {
        policy->binding = BIND_NONE;
    } else if (is(word, "rr")) {
        policy->binding = BIND_ORDERED;
    } else if (is(word, "cpu-list,cpulist")) {
        policy->binding = BIND_LIST;
    } else if (is(word, "user")) {
        policy->binding = BIND_USER;
        policy->user_sets = keep(next_word(rest));
        if (!policy_is_list(policy->user_sets, ",+"))
            return opal_unavailable("takes a list like user:0+2,1+3, not \"user:%.80s\"",
                                    policy->user_sets);
    } else if (read_level(word, &policy->bind_level)) {
        policy->use_threads |= policy->bind_level == LEVEL_THREAD;
        if (policy->bind_level == LEVEL_NODE)
            policy->binding = BIND_NONE;
        else if (policy->binding != BIND_ORDERED || !policy->cpu_set)
            policy->binding = BIND_UNIT; /* which would undo the order of a PE-LIST */
    } else {
        return unknown(word, "none, " UNITS ", cpu-list, rr, user:LIST");
    }
    return opal_available();
}

opal_verdict policy_read_bind_to(placement_policy *policy, const char *text)
{
    char *copy = opal_strdup(text), *rest = copy;
    opal_verdict verdict = *text == ':' ? opal_available() : read_binding(policy, &rest);
    for (const char *word; verdict.ok && *(word = next_word(&rest));) {
        if (isdigit((unsigned char)*word))
            verdict = read_count("the units", word, &policy->bind_width);
        else if (is(word, "no-overload"))
            policy->no_oversubscribe = true;
        else
            verdict = read_map_modifier(policy, word);
    }
    free(copy);
    return verdict;
}

hardware_level policy_slot_level(const placement_policy *policy)
{
    return policy->use_threads ? LEVEL_THREAD : LEVEL_CORE;
}

static bool is_inner(hardware_level level)
{
    return level > LEVEL_NODE && level < LEVEL_CORE;
}

bool policy_needs_topology(const placement_policy *policy)
{
    return policy->show_topology || is_inner(policy->map_level) || is_inner(policy->rank_level) ||
           is_inner(policy->bind_level) || policy->mapping == MAP_RANKFILE || policy->cpu_set;
}
