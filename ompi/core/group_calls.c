/* The user's operations on groups. They work on runs of ranks, so on regular groups their cost does
 * not depend on the groups' sizes. */
#include <stdlib.h>

#include "generated/group.h"
#include "ompi/core/error.h"
#include "ompi/core/group.h"

/* Some ranks of a group, as runs in no particular order. */
typedef struct subset {
    opal_run *runs;
    int count;
} subset;

static int by_first(const void *left, const void *right)
{
    const opal_run *a = left, *b = right;
    return (a->first > b->first) - (a->first < b->first);
}

static bool is_separated(subset set)
{
    for (int i = 1; i < set.count; i++)
        if (set.runs[i].first <= opal_run_last(set.runs[i - 1]))
            return false;
    return true;
}

/* Sorts the runs, and returns whether each then ends before the next begins. */
static bool separate(subset set)
{
    for (int i = 0; i < set.count; i++)
        set.runs[i] = opal_run_ascending(set.runs[i]);
    if (is_separated(set))
        return true;
    qsort(set.runs, set.count, sizeof *set.runs, by_first);
    return is_separated(set);
}

static void append_interval(opal_ranks *ranks, int first, int end)
{
    opal_ranks_append(ranks, (opal_run){first, 1, end - first});
}

static void append_complement(opal_ranks *ranks, subset separated, int size)
{
    int next = 0;
    for (int i = 0; i < separated.count; i++) {
        opal_run run = separated.runs[i];
        append_interval(ranks, next, run.first);
        if (run.stride == 2)
            opal_ranks_append(ranks, (opal_run){run.first + 1, 2, run.count - 1});
        for (int at = run.first; run.stride > 2 && at < opal_run_last(run); at += run.stride)
            append_interval(ranks, at + 1, at + run.stride);
        next = opal_run_last(run) + 1;
    }
    append_interval(ranks, next, size);
}

static void append_interleaved(opal_ranks *ranks, subset set, int size, bool inside)
{
    bool *listed = opal_alloc(size, sizeof *listed);
    for (int i = 0; i < set.count; i++)
        for (int j = 0; j < set.runs[i].count; j++)
            listed[set.runs[i].first + j * set.runs[i].stride] = true;
    for (int first = 0, end = 0; first < size; first = end) {
        while (end < size && listed[end] == listed[first])
            end++;
        if (listed[first] == inside)
            append_interval(ranks, first, end);
    }
    free(listed);
}

/* The members that are inside the subset, or outside it, in the group's order. Frees the runs. */
static ompi_group *filter(ompi_group *group, subset set, bool inside)
{
    opal_ranks ranks = {0};
    if (!separate(set))
        append_interleaved(&ranks, set, group->size, inside);
    else if (!inside)
        append_complement(&ranks, set, group->size);
    else
        for (int i = 0; i < set.count; i++)
            opal_ranks_append(&ranks, set.runs[i]);
    ompi_group *filtered = ompi_group_select_ranks(group, &ranks);
    opal_ranks_clear(&ranks);
    free(set.runs);
    return filtered;
}

/* Two groups */

static bool is_regular(const ompi_group *group)
{
    return group->job_ranks.run_count > 0;
}

/* The ranks in `group` of the members that are in `other` too. The caller frees the runs. */
static subset common_ranks(ompi_group *group, ompi_group *other)
{
    subset set = {0};
    if (is_regular(group) && is_regular(other)) {
        set.runs = opal_resize(NULL, (size_t)OPAL_MAX_RUNS * OPAL_MAX_RUNS, sizeof *set.runs);
        set.count = opal_ranks_common(&group->job_ranks, &other->job_ranks, set.runs);
        return set;
    }
    ompi_group *smaller = group->size <= other->size ? group : other;
    set.runs = opal_alloc(smaller->size, sizeof *set.runs);
    for (int rank = 0; rank < smaller->size; rank++) {
        int there = ompi_group_translate(smaller, rank, smaller == group ? other : group);
        if (there != MPI_UNDEFINED)
            set.runs[set.count++] = (opal_run){smaller == group ? rank : there, 1, 1};
    }
    return set;
}

int ompi_group_overlap(ompi_group *group, ompi_group *other)
{
    if (group == other)
        return group->size;
    subset set = common_ranks(group, other);
    int count = 0;
    for (int i = 0; i < set.count; i++)
        count += set.runs[i].count;
    free(set.runs);
    return count;
}

int ompi_group_intersection(ompi_group *group1, ompi_group *group2, ompi_group **newgroup)
{
    *newgroup = filter(group1, common_ranks(group1, group2), true);
    return MPI_SUCCESS;
}

int ompi_group_difference(ompi_group *group1, ompi_group *group2, ompi_group **newgroup)
{
    *newgroup = filter(group1, common_ranks(group1, group2), false);
    return MPI_SUCCESS;
}

int ompi_group_union(ompi_group *group1, ompi_group *group2, ompi_group **newgroup)
{
    ompi_group *rest = filter(group2, common_ranks(group2, group1), false);
    *newgroup = ompi_group_concatenate(group1, rest);
    ompi_release(rest);
    return MPI_SUCCESS;
}

/* For groups of one size. */
static bool is_identical(const ompi_group *a, const ompi_group *b)
{
    if (ompi_group_in_job(a) || ompi_group_in_job(b))
        return opal_ranks_equal(&a->job_ranks, &b->job_ranks);
    for (int rank = 0; rank < a->size; rank++)
        if (a->members[rank] != b->members[rank])
            return false;
    return true;
}

int ompi_group_compare(ompi_group *group1, ompi_group *group2, int *result)
{
    if (group1->size != group2->size)
        *result = MPI_UNEQUAL;
    else if (group1 == group2 || is_identical(group1, group2))
        *result = MPI_IDENT;
    else
        *result = ompi_group_overlap(group1, group2) == group1->size ? MPI_SIMILAR : MPI_UNEQUAL;
    return MPI_SUCCESS;
}

static int check_rank(const ompi_group *group, const char *name, int index, int64_t rank)
{
    if (rank >= 0 && rank < group->size)
        return MPI_SUCCESS;
    return ompi_error(MPI_ERR_RANK, "%s[%d] names rank %lld, and the group has %d ranks", name,
                      index, (long long)rank, group->size);
}

int ompi_group_translate_ranks(ompi_group *group1, int n, const int ranks1[], ompi_group *group2,
                               int ranks2[])
{
    for (int i = 0; i < n; i++)
        if (ranks1[i] != MPI_PROC_NULL && check_rank(group1, "ranks1", i, ranks1[i]))
            return MPI_ERR_RANK;
    for (int i = 0; i < n; i++) {
        int rank = ranks1[i];
        ranks2[i] = rank == MPI_PROC_NULL ? rank : ompi_group_translate(group1, rank, group2);
    }
    return MPI_SUCCESS;
}

/* One group */

static int find_repeat(const ompi_group *group, const char *name, subset set)
{
    bool *listed = opal_alloc(group->size, sizeof *listed);
    int error = MPI_SUCCESS;
    for (int i = 0; i < set.count && !error; i++) {
        for (int j = 0; j < set.runs[i].count && !error; j++) {
            int rank = set.runs[i].first + j * set.runs[i].stride;
            if (listed[rank])
                error = ompi_error(MPI_ERR_RANK, "%s[%d] names rank %d again", name, i, rank);
            listed[rank] = true;
        }
    }
    free(listed);
    return error;
}

static int check_distinct(const ompi_group *group, const char *name, subset set)
{
    subset sorted = {opal_alloc(set.count, sizeof *set.runs), set.count};
    for (int i = 0; i < set.count; i++)
        sorted.runs[i] = set.runs[i];
    bool distinct = separate(sorted);
    free(sorted.runs);
    return distinct ? MPI_SUCCESS : find_repeat(group, name, set);
}

/* Frees the runs. Unless there was an error, makes the group of their ranks or of the others. */
static int from_runs(ompi_group *group, const char *name, subset set, int error, bool exclude,
                     ompi_group **newgroup)
{
    if (!error)
        error = check_distinct(group, name, set);
    if (!error && exclude) {
        *newgroup = filter(group, set, false);
        return MPI_SUCCESS;
    }
    if (!error) {
        opal_ranks ranks = {0};
        for (int i = 0; i < set.count; i++)
            opal_ranks_append(&ranks, set.runs[i]);
        *newgroup = ompi_group_select_ranks(group, &ranks);
        opal_ranks_clear(&ranks);
    }
    free(set.runs);
    return error;
}

/* A list that is longer than the group has a fault among its first size + 1 entries. */
static subset room_for(const ompi_group *group, int n)
{
    int count = n > group->size ? group->size + 1 : n;
    return (subset){opal_alloc(count, sizeof(opal_run)), count};
}

static int from_ranks(ompi_group *group, int n, const int ranks[], bool exclude,
                      ompi_group **newgroup)
{
    subset set = room_for(group, n);
    int error = MPI_SUCCESS;
    for (int i = 0; i < set.count && !error; i++) {
        error = check_rank(group, "ranks", i, ranks[i]);
        set.runs[i] = (opal_run){ranks[i], 1, 1};
    }
    return from_runs(group, "ranks", set, error, exclude, newgroup);
}

static int read_range(const ompi_group *group, int index, const int range[3], opal_run *run)
{
    int64_t first = range[0], last = range[1], stride = range[2];
    if (stride == 0 || (stride > 0 ? first > last : first < last))
        return ompi_error(MPI_ERR_ARG, "ranges[%d] cannot go from %d to %d with stride %d", index,
                          range[0], range[1], range[2]);
    if (check_rank(group, "ranges", index, first))
        return MPI_ERR_RANK;
    int64_t count = (last - first) / stride + 1;
    int64_t fitting = ((stride > 0 ? group->size - 1 : 0) - first) / stride + 1;
    if (count > fitting)
        return check_rank(group, "ranges", index, first + fitting * stride);
    *run = (opal_run){(int)first, count > 1 ? (int)stride : 1, (int)count};
    return MPI_SUCCESS;
}

static int from_ranges(ompi_group *group, int n, int ranges[][3], bool exclude,
                       ompi_group **newgroup)
{
    subset set = room_for(group, n);
    int error = MPI_SUCCESS;
    for (int i = 0; i < set.count && !error; i++)
        error = read_range(group, i, ranges[i], &set.runs[i]);
    return from_runs(group, "ranges", set, error, exclude, newgroup);
}

int ompi_group_incl(ompi_group *group, int n, const int ranks[], ompi_group **newgroup)
{
    return from_ranks(group, n, ranks, false, newgroup);
}

int ompi_group_excl(ompi_group *group, int n, const int ranks[], ompi_group **newgroup)
{
    return from_ranks(group, n, ranks, true, newgroup);
}

int ompi_group_range_incl(ompi_group *group, int n, int ranges[][3], ompi_group **newgroup)
{
    return from_ranges(group, n, ranges, false, newgroup);
}

int ompi_group_range_excl(ompi_group *group, int n, int ranges[][3], ompi_group **newgroup)
{
    return from_ranges(group, n, ranges, true, newgroup);
}
