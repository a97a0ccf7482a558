/* Deals a host's ranks out to domains (the host, or the units that --map-by names), and binds each
 * within its domain. */
#include "ompi/tools/mpirun/placement/binding.h"

#include <stdlib.h>

#include "ompi/tools/mpirun/placement/deal.h"
#include "ompi/tools/mpirun/placement/plan.h"

/* One host, while its ranks are being bound. */
typedef struct binder {
    const placement_policy *policy;
    const host_hardware *whole, *usable;
    hardware_level slot_level, domain_level;
    int domain_width, domain_count;
    hwloc_bitmap_t cpus; /* of the rank at hand */
} binder;

/* The threads of an entry of a list of processors, or none if the host lacks it. */
static thread_range listed(const placement_policy *policy, const host_hardware *whole, int number,
                           bool logical)
{
    hardware_level level = policy_slot_level(policy);
    if (!logical)
        return hardware_find(whole, number);
    if (number >= whole->levels[level].count)
        return (thread_range){0};
    return hardware_part(whole, hardware_whole(whole), level, number, 1);
}

static void keep_listed(hwloc_bitmap_t cpus, const placement_policy *policy,
                        const host_hardware *whole, const char *list, bool logical)
{
    hwloc_bitmap_t named = hwloc_bitmap_alloc();
    for (int first, last; hardware_next_range(&list, &first, &last); list += *list == ',') {
        if (!logical)
            hwloc_bitmap_set_range(named, (unsigned)first, last);
        for (; logical && first <= last; first++)
            hardware_add(named, whole, listed(policy, whole, first, true));
    }
    hwloc_bitmap_and(cpus, cpus, named);
    hwloc_bitmap_free(named);
}

const host_hardware *binding_usable(const placement_policy *policy, const host_hardware *whole)
{
    if (!policy->cpu_list && !policy->cpu_set)
        return whole;
    hwloc_bitmap_t cpus = hwloc_bitmap_dup(whole->cpus);
    if (policy->cpu_list)
        keep_listed(cpus, policy, whole, policy->cpu_list, false);
    if (policy->cpu_set)
        keep_listed(cpus, policy, whole, policy->cpu_set, true);
    const host_hardware *usable = hardware_restrict(whole, cpus);
    hwloc_bitmap_free(cpus);
    return usable;
}

static hardware_level choose_domain_level(const placement_policy *policy,
                                          const host_hardware *usable, int count)
{
    hardware_level level = policy->map_level;
    if (level >= LEVEL_CORE && !policy->ranks_per_unit) {
        int slots = usable->levels[policy_slot_level(policy)].count;
        if (policy->cpus_per_rank || (policy->binding == BIND_SHARE && count > slots))
            return LEVEL_NODE;
    }
    /* Ranks that are bound to large units are spread over them. */
    if (level == LEVEL_NODE && policy->binding == BIND_UNIT && policy->bind_level < LEVEL_CORE &&
        !policy->bind_width && !policy->cpus_per_rank)
        return policy->bind_level;
    return level;
}

static binder binder_for(const placement_policy *policy, const host_hardware *usable, int count)
{
    binder host = {.policy = policy,
                   .usable = usable,
                   .slot_level = policy_slot_level(policy),
                   .domain_level = choose_domain_level(policy, usable, count)};
    int units = usable->levels[host.domain_level].count;
    host.domain_width = OPAL_MIN(OPAL_MAX(policy->map_width, 1), units);
    host.domain_count = units / host.domain_width;
    return host;
}

static thread_range domain_at(const binder *host, int index)
{
    return hardware_part(host->usable, hardware_whole(host->usable), host->domain_level,
                         index * host->domain_width, host->domain_width);
}

static int slots_in(const binder *host, thread_range range)
{
    return hardware_count(host->usable, range, host->slot_level);
}

static int room_in(const binder *host, int domain)
{
    const placement_policy *policy = host->policy;
    if (policy->ranks_per_unit)
        return policy->ranks_per_unit;
    return slots_in(host, domain_at(host, domain)) / OPAL_MAX(policy->cpus_per_rank, 1);
}

int binding_capacity(const placement_policy *policy, const host_hardware *usable)
{
    if (!policy->ranks_per_unit && !policy->cpus_per_rank && !policy->cpu_set)
        return 0;
    binder host = binder_for(policy, usable, 1);
    int64_t ranks = 0;
    for (int domain = 0; domain < host.domain_count; domain++)
        ranks += room_in(&host, domain);
    return (int)OPAL_MIN(OPAL_MAX(ranks, 1), JOB_SIZE_MAX + 1);
}

/* NUMA nodes are divided before slots, so that no rank straddles two if each can have a rank. With
 * fewer ranks than that, a rank gets whole ones, and of one package if it can. */
static hardware_level level_to_divide(const binder *host, thread_range range, int count)
{
    int nodes = hardware_count(host->usable, range, LEVEL_NUMA);
    int packages = hardware_count(host->usable, range, LEVEL_PACKAGE);
    if (packages > 1 && (nodes == 1 || (count < nodes && packages < nodes)))
        return LEVEL_PACKAGE;
    return nodes > 1 ? LEVEL_NUMA : host->slot_level;
}

/* Divides a range among at most as many ranks as it has slots. */
static void share_out(const binder *host, thread_range range, int count, thread_range *shares)
{
    hardware_level level = level_to_divide(host, range, count);
    int units = hardware_count(host->usable, range, level), slots = slots_in(host, range);
    OPAL_ASSERT(count > 0 && count <= slots);
    if (count <= units) {
        for (int i = 0; i < count; i++) {
            int first = i * units / count, next = (i + 1) * units / count;
            shares[i] = hardware_part(host->usable, range, level, first, next - first);
        }
        return;
    }
    for (int i = 0; i < units; i++) {
        thread_range unit = hardware_part(host->usable, range, level, i, 1);
        int own = slots_in(host, unit);
        int fair = (2 * count * own + slots) / (2 * slots);
        int least = OPAL_MAX(count - (slots - own), 1),
            most = OPAL_MIN(own, count - (units - 1 - i));
        int taken = OPAL_MIN(OPAL_MAX(fair, least), most);
        share_out(host, unit, taken, shares);
        shares += taken;
        count -= taken;
        slots -= own;
    }
}

/* A second NUMA node for only some of the ranks would not speed the job up, so none gets one. */
static void share_domain(const binder *host, thread_range domain, int count, thread_range *shares)
{
    int nodes = hardware_count(host->usable, domain, LEVEL_NUMA);
    if (nodes <= count || nodes >= 2 * count) {
        share_out(host, domain, count, shares);
        return;
    }
    for (int i = 0; i < count; i++)
        shares[i] = hardware_part(host->usable, domain, LEVEL_NUMA, i * nodes / count, 1);
}

/* Each of these adds the processors of the rank with an index in its domain, and returns where the
 * rank is. */

static int take_slots(const binder *host, thread_range domain, int64_t index)
{
    const placement_policy *policy = host->policy;
    int slots = slots_in(host, domain), each = OPAL_MIN(policy->cpus_per_rank, slots), location = 0;
    for (int i = each - 1; i >= 0; i--) {
        thread_range slot = hardware_part(host->usable, domain, host->slot_level,
                                          (int)((index * each + i) % slots), 1);
        location = slot.begin;
        if (policy->binding == BIND_UNIT)
            slot = hardware_widen(host->usable, slot, policy->bind_level);
        hardware_add(host->cpus, host->usable, slot);
    }
    return location;
}

static int next_slot(const binder *host, thread_range domain, int index)
{
    return hardware_part(host->usable, domain, host->slot_level, index % slots_in(host, domain), 1)
        .begin;
}

static int take_units(const binder *host, thread_range domain, int index)
{
    const host_hardware *usable = host->usable;
    hardware_level level = host->policy->bind_level;
    int total = usable->levels[level].count, first = usable->levels[level].unit_of[domain.begin];
    int each = OPAL_MIN(OPAL_MAX(host->policy->bind_width, 1), total);
    int units = OPAL_MAX(hardware_count(usable, domain, level), each);
    thread_range unit = domain;
    for (int i = each - 1; i >= 0; i--) {
        int offset = (int)(((int64_t)index * each + i) % units);
        unit = hardware_part(usable, hardware_whole(usable), level, (first + offset) % total, 1);
        hardware_add(host->cpus, usable, unit);
    }
    return units > 1 ? unit.begin : next_slot(host, domain, index);
}

/* `share` is empty unless the default binding has given the rank one. */
static rank_binding bind_in_domain(const binder *host, thread_range domain, int index,
                                   thread_range share)
{
    const placement_policy *policy = host->policy;
    bool chosen = policy->binding == BIND_SHARE || policy->binding == BIND_UNIT;
    rank_binding binding = {.location = share.end ? share.begin : next_slot(host, domain, index)};
    hwloc_bitmap_zero(host->cpus);
    if (!chosen)
        hwloc_bitmap_copy(host->cpus, host->usable->cpus);
    else if (policy->cpus_per_rank)
        binding.location = take_slots(host, domain, index);
    else if (policy->binding == BIND_UNIT)
        binding.location = take_units(host, domain, index);
    else
        hardware_add(host->cpus, host->usable, share.end ? share : domain);
    if (policy->binding == BIND_UNIT || !hwloc_bitmap_isequal(host->cpus, host->whole->cpus))
        binding.cpus = hardware_list(host->cpus);
    return binding;
}

/* When every domain is full, they are filled again. */
static void deal_to_domains(const binder *host, int count, int *domain_of)
{
    deal_target *targets = opal_alloc(host->domain_count, sizeof *targets);
    bool has_room = false;
    for (int i = 0; i < host->domain_count; i++) {
        targets[i] = (deal_target){OPAL_MAX(host->policy->ranks_per_unit, 1), room_in(host, i)};
        has_room |= targets[i].room > 0;
    }
    for (int i = 0; !has_room && i < host->domain_count; i++)
        targets[i].room = 1;
    for (int dealt = 0; dealt < count;)
        dealt += deal(targets, host->domain_count, 0, count - dealt, domain_of + dealt);
    if (host->policy->map_level ==
        LEVEL_NODE) /* no order was asked for, so neighbours stay close */
        deal_sort(domain_of, count, host->domain_count);
    free(targets);
}

static opal_verdict check_room(const binder *host, int ranks, int slots)
{
    const placement_policy *policy = host->policy;
    bool is_bound = policy->binding == BIND_SHARE || policy->binding == BIND_UNIT;
    if (!is_bound || ranks == 0 || policy->overload || policy->cpus_per_rank <= slots / ranks)
        return opal_available();
    return opal_unavailable("cannot give %d ranks %d %s each: there are %d%s", ranks,
                            policy->cpus_per_rank, policy->use_threads ? "threads" : "cores", slots,
                            host->domain_count > 1 ? " in the unit that --map-by names" : "");
}

static opal_verdict bind_by_domain(const binder *host, int count, rank_binding *bindings)
{
    int *domain_of = opal_alloc(count, sizeof *domain_of);
    thread_range *shares = opal_alloc(count, sizeof *shares);
    struct domain {
        int ranks, bound;
        thread_range *shares;
    } *domains = opal_alloc(host->domain_count, sizeof *domains);
    deal_to_domains(host, count, domain_of);
    for (int i = 0; i < count; i++)
        domains[domain_of[i]].ranks++;

    opal_verdict verdict = opal_available();
    bool shares_slots = host->policy->binding == BIND_SHARE && !host->policy->cpus_per_rank;
    for (int i = 0, before = 0; verdict.ok && i < host->domain_count;
         before += domains[i++].ranks) {
        int ranks = domains[i].ranks, slots = slots_in(host, domain_at(host, i));
        domains[i].shares = shares + before;
        if (shares_slots && ranks > 0 && ranks <= slots)
            share_domain(host, domain_at(host, i), ranks, domains[i].shares);
        verdict = check_room(host, ranks, slots);
    }
    for (int i = 0; verdict.ok && i < count; i++) {
        struct domain *domain = &domains[domain_of[i]];
        int index = domain->bound++;
        bindings[i] =
            bind_in_domain(host, domain_at(host, domain_of[i]), index, domain->shares[index]);
    }
    free(domains);
    free(shares);
    free(domain_of);
    return verdict;
}

/* Binds a rank to what `cpus` holds, which the user has named. */
static opal_verdict bind_as_named(const binder *host, rank_binding *binding)
{
    thread_range first = hardware_find(host->usable, hwloc_bitmap_first(host->cpus));
    *binding = (rank_binding){.location = first.begin, .cpus = hardware_list(host->cpus)};
    if (first.end && hwloc_bitmap_isincluded(host->cpus, host->usable->cpus))
        return opal_available();
    char *usable = hardware_list(host->usable->cpus);
    opal_verdict verdict =
        opal_unavailable("cannot bind a rank to processors %.100s: the job may use only %.200s",
                         binding->cpus, usable);
    free(usable);
    return verdict;
}

/* As under Hydra, ranks beyond the list are not bound. */
static opal_verdict bind_to_user_sets(const binder *host, int count, rank_binding *bindings)
{
    const char *list = host->policy->user_sets;
    opal_verdict verdict = opal_available();
    for (int i = 0; verdict.ok && i < count && *list; i++, list += *list == ',') {
        hwloc_bitmap_zero(host->cpus);
        for (int first, last; hardware_next_range(&list, &first, &last); list += *list == '+')
            hwloc_bitmap_set_range(host->cpus, (unsigned)first, last);
        verdict = bind_as_named(host, &bindings[i]);
    }
    return verdict;
}

/* The list starts again when it runs out. */
static opal_verdict bind_in_order(const binder *host, int count, rank_binding *bindings)
{
    const placement_policy *policy = host->policy;
    bool logical = policy->cpu_set;
    char *all = hardware_list(host->usable->cpus);
    const char *list = logical ? policy->cpu_set : policy->cpu_list ? policy->cpu_list : all;
    const char *rest = list;
    opal_verdict verdict = opal_available();
    for (int i = 0, number = 1, last = 0; verdict.ok && i < count; i++) {
        hwloc_bitmap_zero(host->cpus);
        for (int left = OPAL_MIN(OPAL_MAX(policy->cpus_per_rank, 1), CPUS_MAX); left > 0; left--) {
            if (number > last) {
                hardware_next_range(&rest, &number, &last);
                rest = *rest ? rest + 1 : list;
            }
            thread_range entry = listed(policy, host->whole, number++, logical);
            if (entry.end == 0)
                verdict = opal_unavailable("the list names processor %d, which the job may not use",
                                           number - 1);
            hardware_add(host->cpus, host->whole, entry);
        }
        if (verdict.ok)
            verdict = bind_as_named(host, &bindings[i]);
    }
    free(all);
    return verdict;
}

opal_verdict binding_assign(const placement_policy *policy, const host_hardware *whole, int count,
                            rank_binding *bindings)
{
    binder host = binder_for(policy, binding_usable(policy, whole), count);
    host.whole = whole;
    host.cpus = hwloc_bitmap_alloc();
    opal_verdict verdict;
    if (policy->binding == BIND_USER)
        verdict = bind_to_user_sets(&host, count, bindings);
    else if (policy->binding == BIND_ORDERED)
        verdict = bind_in_order(&host, count, bindings);
    else
        verdict = bind_by_domain(&host, count, bindings);
    hwloc_bitmap_free(host.cpus);
    return verdict;
}
