/* Making windows, and what they can be asked. */
/* test: ranks=1,3 */
/* test: ranks=2 SONDE_MCA_rma_direct=false */
/* test: ranks=2 args=large timeout=300 slow */
/* test: ranks=2 SONDE_MCA_rma_direct=false args=large timeout=300 slow */
#include <limits.h>

#include "windows.h"

static void *attribute(MPI_Win win, int keyval)
{
    void *value;
    int found;
    MPI_Win_get_attr(win, keyval, &value, &found);
    CHECK(found);
    return value;
}

static void check_attributes(MPI_Win win, int flavour, void *base, MPI_Aint bytes, int unit)
{
    CHECK(attribute(win, MPI_WIN_BASE) == base);
    CHECK_EQ(*(MPI_Aint *)attribute(win, MPI_WIN_SIZE), bytes);
    CHECK_EQ(*(int *)attribute(win, MPI_WIN_DISP_UNIT), unit);
    CHECK_EQ(*(int *)attribute(win, MPI_WIN_CREATE_FLAVOR), flavour);
    CHECK_EQ(*(int *)attribute(win, MPI_WIN_MODEL), MPI_WIN_UNIFIED);
}

static void windows_describe_themselves(const window *w)
{
    bool dynamic = w->flavour == MPI_WIN_FLAVOR_DYNAMIC;
    check_attributes(w->win, w->flavour, dynamic ? MPI_BOTTOM : w->memory, dynamic ? 0 : 24, 1);

    char name[MPI_MAX_OBJECT_NAME];
    int length, comparison;
    MPI_Win_get_name(w->win, name, &length);
    CHECK(length == 0 && name[0] == '\0');
    MPI_Win_set_name(w->win, " halo  ");
    MPI_Win_get_name(w->win, name, &length);
    CHECK(length == 5 && strcmp(name, " halo") == 0);

    MPI_Group group, world;
    MPI_Win_get_group(w->win, &group);
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_compare(group, world, &comparison);
    CHECK_EQ(comparison, MPI_IDENT);
    MPI_Group_free(&group);
    MPI_Group_free(&world);
}

static void check_hint(MPI_Win win, const char *key, const char *expected)
{
    MPI_Info used;
    char value[MPI_MAX_INFO_VAL];
    int length = sizeof value, found;
    MPI_Win_get_info(win, &used);
    MPI_Info_get_string(used, key, &length, value, &found);
    CHECK_TEXT(found ? value : "absent", expected);
    MPI_Info_free(&used);
}

static MPI_Info info_with(const char *key, const char *value)
{
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, key, value);
    return info;
}

static void hints_have_defaults_and_change(const window *w)
{
    check_hint(w->win, "no_locks", "false");
    check_hint(w->win, "accumulate_ordering", "rar,raw,war,waw");
    check_hint(w->win, "accumulate_ops", "same_op_no_op");
    check_hint(w->win, "mpi_accumulate_granularity", "0");
    check_hint(w->win, "same_disp_unit", "false");
    check_hint(w->win, "mpi_memory_alloc_kinds", "mpi,system");
    MPI_Info info = info_with("accumulate_ordering", "none");
    MPI_Info_set(info, "unknown", "1");
    MPI_Win_set_info(w->win, info);
    MPI_Info_free(&info);
    check_hint(w->win, "accumulate_ordering", "none");
    check_hint(w->win, "unknown", "absent");
    check_hint(w->win, "same_size", "true");
}

static int count_deletion(MPI_Win win, int keyval, void *value, void *extra)
{
    ++*(int *)value;
    CHECK_EQ(*(MPI_Aint *)attribute(win, MPI_WIN_SIZE), 8);
    return MPI_SUCCESS;
}

static void freeing_deletes_attributes(void)
{
    int keyval, deletions = 0;
    window w = open_window(MPI_WIN_FLAVOR_ALLOCATE, 8, MPI_INFO_NULL);
    MPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, count_deletion, &keyval, NULL);
    MPI_Win_set_attr(w.win, keyval, &deletions);
    close_window(&w);
    CHECK_EQ(deletions, 1);
    MPI_Win_free_keyval(&keyval);
}

/* Rank r has r ints, so rank 0 has none. */
static void shared_memory_is_contiguous_unless_asked_otherwise(bool apart)
{
    MPI_Info info = info_with("alloc_shared_noncontig", apart ? "true" : "false");
    int *mine, *base, *end = NULL, unit;
    MPI_Aint bytes, wide_unit;
    MPI_Win win;
    MPI_Win_allocate_shared_c(rank * sizeof(int), rank + 1, info, MPI_COMM_WORLD, &mine, &win);
    check_hint(win, "alloc_shared_noncontig", apart ? "true" : "false");
    for (int i = 0; i < rank; i++)
        mine[i] = rank;
    MPI_Win_fence(0, win);
    for (int other = 0; other < size; other++) {
        MPI_Win_shared_query_c(win, other, &bytes, &wide_unit, &base);
        CHECK(bytes == other * (MPI_Aint)sizeof(int) && wide_unit == other + 1);
        if (other == 0) {
            CHECK(!base);
            continue;
        }
        CHECK(other != rank || base == mine);
        CHECK(apart ? (uintptr_t)base % 64 == 0 : !end || base == end);
        CHECK(base[other - 1] == other);
        end = base + other;
    }
    MPI_Win_shared_query(win, MPI_PROC_NULL, &bytes, &unit, &base);
    CHECK(size == 1 ? bytes == 0 : bytes == sizeof(int) && unit == 2 && *base == 1);
    MPI_Win_free(&win);
    MPI_Info_free(&info);
}

static void other_flavours_show_what_is_mapped(int flavour)
{
    window w = open_window(flavour, sizeof(int), MPI_INFO_NULL);
    *(int *)w.memory = rank + 1;
    MPI_Win_fence(0, w.win);
    for (int other = 0; other < size; other++) {
        MPI_Aint bytes;
        int unit, *base;
        MPI_Win_shared_query(w.win, other, &bytes, &unit, &base);
        CHECK(bytes == 0 ? other != rank : bytes == sizeof(int) && *base == other + 1);
        CHECK(flavour != MPI_WIN_FLAVOR_CREATE || other == rank || bytes == 0);
    }
    MPI_Aint bytes;
    int unit, *base;
    MPI_Win_shared_query(w.win, MPI_PROC_NULL, &bytes, &unit, &base);
    CHECK(bytes == 0 || *base == 1);
    close_window(&w);
}

static void memory_is_aligned_as_asked(int flavour)
{
    MPI_Info info = info_with("mpi_minimum_memory_alignment", "1048576");
    MPI_Info_set(info, "alloc_shared_noncontig", "true");
    window w = open_window(flavour, 100, info);
    CHECK_EQ((uintptr_t)w.memory % 1048576, 0);
    check_hint(w.win, "mpi_minimum_memory_alignment", "1048576");
    close_window(&w);
    MPI_Info_free(&info);
}

static void the_target_scales_displacements(bool allocated)
{
    int storage[16] = {0}, *cells = storage, unit = (rank + 1) * (int)sizeof(int), value = 7;
    MPI_Comm comm;
    MPI_Win win;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    if (allocated)
        MPI_Win_allocate_c(sizeof storage, unit, MPI_INFO_NULL, comm, &cells, &win);
    else
        MPI_Win_create_c(storage, sizeof storage, unit, MPI_INFO_NULL, comm, &win);
    MPI_Comm_free(&comm); /* the window outlives it */
    check_attributes(win, allocated ? MPI_WIN_FLAVOR_ALLOCATE : MPI_WIN_FLAVOR_CREATE, cells,
                     sizeof storage, unit);
    memset(cells, 0, sizeof storage);
    MPI_Win_fence(0, win);
    MPI_Put(&value, 1, MPI_INT, (rank + 1) % size, 2, 1, MPI_INT, win);
    MPI_Win_fence(0, win);
    for (int i = 0; i < LENGTH(storage); i++)
        CHECK_EQ(cells[i], i == 2 * (rank + 1) ? 7 : 0);
    MPI_Win_free(&win);
}

/* Rank r has r + 1 ints, so an origin must learn more than the least size. */
static void each_target_has_its_own_size(void)
{
    int *cells = allocate(rank + 1, sizeof *cells), next = (rank + 1) % size;
    MPI_Win win;
    MPI_Win_create(cells, (rank + 1) * sizeof *cells, sizeof *cells, MPI_INFO_NULL, MPI_COMM_WORLD,
                   &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    MPI_Win_fence(0, win);
    CHECK_EQ(MPI_Put(&size, 1, MPI_INT, next, next, 1, MPI_INT, win), MPI_SUCCESS);
    CHECK_CLASS(MPI_Put(&size, 1, MPI_INT, next, next + 1, 1, MPI_INT, win), MPI_ERR_RMA_RANGE);
    MPI_Win_fence(0, win);
    CHECK_EQ(cells[rank], size);
    MPI_Win_free(&win);
    free(cells);
}

/* They use up several of the segments from which windows get their shared memory. */
static void a_window_outlives_many_later_ones(void)
{
    window first = open_window(MPI_WIN_FLAVOR_ALLOCATE, sizeof(int), MPI_INFO_NULL);
    *(int *)first.memory = rank + 1;
    for (int i = 0; i < 40; i++) {
        window later = open_window(MPI_WIN_FLAVOR_ALLOCATE, 16 * 1024, MPI_INFO_NULL);
        memset(later.memory, 0xff, 16 * 1024);
        close_window(&later);
    }
    int next = (rank + 1) % size, value;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, first.win);
    MPI_Get(&value, 1, MPI_INT, next, 0, 1, MPI_INT, first.win);
    MPI_Win_unlock(next, first.win);
    CHECK_EQ(value, next + 1);
    close_window(&first);
}

/* One datatype with absolute addresses covers every region. */
static void a_dynamic_window_takes_many_regions(void)
{
    enum { REGIONS = 1000 };
    static long *regions[REGIONS], values[REGIONS];
    static MPI_Aint mine[REGIONS], theirs[REGIONS];
    int next = (rank + 1) % size;
    MPI_Win win;
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < REGIONS; i++) {
            regions[i] = allocate(1 + round * 8, sizeof(long));
            values[i] = i + round;
            MPI_Win_attach(win, regions[i], sizeof(long));
            MPI_Get_address(regions[i], &mine[i]);
        }
        MPI_Sendrecv(mine, REGIONS, MPI_AINT, (rank + size - 1) % size, 0, theirs, REGIONS,
                     MPI_AINT, next, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Datatype all;
        MPI_Type_create_hindexed_block(REGIONS, 1, theirs, MPI_LONG, &all);
        MPI_Type_commit(&all);
        MPI_Win_lock(MPI_LOCK_SHARED, next, 0, win);
        MPI_Put(values, REGIONS, MPI_LONG, next, 0, 1, all, win);
        MPI_Type_free(&all);
        MPI_Win_unlock(next, win);
        MPI_Barrier(MPI_COMM_WORLD);
        for (int i = 0; i < REGIONS; i++) {
            CHECK_EQ(*regions[i], i + round);
            MPI_Win_detach(win, regions[i]);
            free(regions[i]);
        }
    }
    MPI_Win_free(&win);
}

static void counts_may_pass_the_range_of_int(const window *w)
{
    const MPI_Count count = INT_MAX + 10L;
    unsigned char *data = allocate(count, 1);
    data[count - 1] = 3;
    MPI_Win_fence(0, w->win);
    if (rank == 0)
        MPI_Put_c(data, count, MPI_UINT8_T, 1, w->starts[1], count, MPI_UINT8_T, w->win);
    MPI_Win_fence(0, w->win);
    if (rank == 0)
        MPI_Accumulate_c(data, count, MPI_UINT8_T, 1, w->starts[1], count, MPI_UINT8_T, MPI_SUM,
                         w->win);
    MPI_Win_fence(0, w->win);
    if (rank == 0)
        MPI_Get_c(data, count, MPI_UINT8_T, 1, w->starts[1], count, MPI_UINT8_T, w->win);
    MPI_Win_fence(0, w->win);
    CHECK_EQ(rank == 0 ? data[count - 1] : ((unsigned char *)w->memory)[count - 1], 6);
    free(data);
}

int main(int argc, char **argv)
{
    start_mpi();
    MPI_Info same_size = info_with("same_size", "true");
    on_each_flavour(windows_describe_themselves, 24, MPI_INFO_NULL);
    on_each_flavour(hints_have_defaults_and_change, 0, same_size);
    MPI_Info_free(&same_size);
    freeing_deletes_attributes();
    if (!getenv("TEST_SPANS_HOSTS")) {
        shared_memory_is_contiguous_unless_asked_otherwise(false);
        shared_memory_is_contiguous_unless_asked_otherwise(true);
    }
    other_flavours_show_what_is_mapped(MPI_WIN_FLAVOR_CREATE);
    other_flavours_show_what_is_mapped(MPI_WIN_FLAVOR_ALLOCATE);
    memory_is_aligned_as_asked(MPI_WIN_FLAVOR_ALLOCATE);
    memory_is_aligned_as_asked(MPI_WIN_FLAVOR_SHARED);
    the_target_scales_displacements(false);
    the_target_scales_displacements(true);
    each_target_has_its_own_size();
    a_window_outlives_many_later_ones();
    a_dynamic_window_takes_many_regions();
    if (argc > 1)
        on_each_flavour(counts_may_pass_the_range_of_int, rank * (INT_MAX + 10L), MPI_INFO_NULL);
    MPI_Finalize();
    return 0;
}
