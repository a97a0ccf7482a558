/* Every constructor that has a parent, on intra- and intercommunicators. All ranks draw the same
 * random numbers, so each can work out what it should get. */
/* test: ranks=1,2,5 timeout=180 */
/* test: ranks=5 SONDE_MCA_comm_split_allgather_limit=0 SONDE_MCA_comm_prefetch_limit=0 slow */
#include <dirent.h>
#include <sched.h>

#include "members.h"

#define WORLD MPI_COMM_WORLD

/* A communicator with the lists that it should have. */
typedef struct parent {
    MPI_Comm comm;
    ranks local, remote;
} parent;

static const ranks *remote_of(const parent *from, const ranks *list)
{
    return from->remote.count ? list : NULL;
}

static parent random_intracomm(uint64_t *seed)
{
    parent made = {.local = shuffled(seed, all)};
    MPI_Comm_split(WORLD, 0, place_of(&made.local, me), &made.comm);
    return made;
}

static parent random_intercomm(uint64_t *seed)
{
    ranks order = shuffled(seed, all);
    int cut = 1 + (int)random_below(seed, all - 1), side = place_of(&order, me) >= cut;
    ranks sides[] = {slice(&order, 0, cut), slice(&order, cut, all)};
    int leaders[] = {(int)random_below(seed, cut), (int)random_below(seed, all - cut)};
    parent made = {.local = sides[side], .remote = sides[!side]};
    MPI_Comm half;
    MPI_Comm_split(WORLD, side, place_of(&order, me), &half);
    int leading = made.local.at[leaders[side]] == me;
    CHECK_EQ(MPI_Intercomm_create(half, leaders[side], leading ? WORLD : MPI_COMM_NULL,
                                  leading ? made.remote.at[leaders[!side]] : -7, 3, &made.comm),
             MPI_SUCCESS);
    MPI_Comm_free(&half);
    check_comm(made.comm, &made.local, &made.remote);
    return made;
}

enum { KEYS = 3 };

static ranks naive_split(const ranks *from, const int colours[], const int keys[])
{
    ranks list = {0};
    for (int key = -1; key < KEYS - 1; key++)
        for (int i = 0; i < from->count; i++)
            if (keys[from->at[i]] == key && colours[from->at[i]] == colours[me] &&
                colours[me] != MPI_UNDEFINED)
                add(&list, from->at[i]);
    return list;
}

static void split_orders_by_key_and_then_rank(const parent *from, uint64_t *seed)
{
    int colours[MOST_RANKS], keys[MOST_RANKS];
    for (int i = 0; i < all; i++) {
        colours[i] = (int[]){0, 0, 0x7fffffff, MPI_UNDEFINED}[random_below(seed, 4)];
        keys[i] = (int)random_below(seed, KEYS) - 1;
    }
    ranks local = naive_split(&from->local, colours, keys);
    ranks remote = naive_split(&from->remote, colours, keys);
    MPI_Comm comm;
    CHECK_EQ(MPI_Comm_split(from->comm, colours[me], keys[me], &comm), MPI_SUCCESS);
    check_and_free(comm, &local, remote_of(from, &remote));
}

/* Those of the first `count` in `order` that are in `from`. */
static ranks chosen_from(const ranks *from, const ranks *order, int count)
{
    ranks list = {0};
    for (int i = 0; i < count; i++)
        if (place_of(from, order->at[i]) != MPI_UNDEFINED)
            add(&list, order->at[i]);
    return list;
}

static void create_takes_the_order_of_the_group(const parent *from, uint64_t *seed)
{
    ranks order = random_subset(seed, all);
    ranks local = chosen_from(&from->local, &order, order.count);
    ranks remote = chosen_from(&from->remote, &order, order.count);
    MPI_Group group = group_of(&local);
    MPI_Comm comm;
    CHECK_EQ(MPI_Comm_create(from->comm, group, &comm), MPI_SUCCESS);
    MPI_Group_free(&group);
    check_and_free(comm, &local, remote_of(from, &remote));
}

static void disjoint_groups_each_get_a_communicator(const parent *from, uint64_t *seed)
{
    ranks order = shuffled(seed, all);
    int cut = (int)random_below(seed, all + 1);
    ranks ours = place_of(&order, me) < cut ? slice(&order, 0, cut) : slice(&order, cut, all);
    MPI_Group group = group_of(&ours);
    MPI_Comm comm;
    MPI_Comm_create(from->comm, group, &comm);
    check_and_free(comm, &ours, NULL);
    MPI_Comm_create_group(from->comm, group, 5, &comm);
    check_and_free(comm, &ours, NULL);
    if (place_of(&order, me) < cut) { /* the others need not call */
        MPI_Comm_create_group(from->comm, group, 5, &comm);
        check_and_free(comm, &ours, NULL);
    }
    MPI_Comm_create_group(from->comm, MPI_GROUP_EMPTY, 5, &comm);
    CHECK(comm == MPI_COMM_NULL);
    MPI_Group_free(&group);
}

static int compare(MPI_Comm a, MPI_Comm b)
{
    int result;
    MPI_Comm_compare(a, b, &result);
    return result;
}

static void duplicates_are_congruent_and_have_their_own_messages(const parent *from)
{
    MPI_Info info = info_with("mpi_assert_no_any_tag", "true");
    MPI_Comm copies[4];
    MPI_Request requests[2];
    MPI_Comm_idup(from->comm, &copies[0], &requests[0]);
    MPI_Comm_idup_with_info(from->comm, info, &copies[1], &requests[1]);
    MPI_Comm_dup_with_info(from->comm, info, &copies[3]);
    MPI_Comm_dup(copies[3], &copies[2]);
    CHECK_EQ(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE), MPI_SUCCESS);
    MPI_Info_free(&info);
    int first = from->local.at[0] == me, numbers[] = {0, 1, 2, 3};
    MPI_Request sends[4];
    for (int i = 0; i < 4; i++)
        MPI_Isend(&numbers[i], 1, MPI_INT, first ? 0 : MPI_PROC_NULL, 0, copies[i], &sends[i]);
    for (int i = 3, number; first && i >= 0; i--) {
        MPI_Recv(&number, 1, MPI_INT, 0, 0, copies[i], MPI_STATUS_IGNORE);
        CHECK_EQ(number, i);
    }
    MPI_Waitall(4, sends, MPI_STATUSES_IGNORE);
    for (int i = 0; i < 4; i++) {
        check_hint(copies[i], "mpi_assert_no_any_tag", i % 2 ? "true" : "false");
        CHECK_EQ(compare(copies[i], from->comm), MPI_CONGRUENT);
        CHECK_EQ(compare(copies[i], copies[i]), MPI_IDENT);
        check_and_free(copies[i], &from->local, remote_of(from, &from->remote));
    }
}

static void one_host_is_one_shared_communicator(const parent *from)
{
    MPI_Comm comm;
    MPI_Comm_split_type(from->comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &comm);
    check_and_free(comm, &from->local, remote_of(from, &from->remote));
    MPI_Comm_split_type(from->comm, MPI_UNDEFINED, 0, MPI_INFO_NULL, &comm);
    CHECK(comm == MPI_COMM_NULL);
}

static ranks joined(ranks first, const ranks *second)
{
    for (int i = 0; i < second->count; i++)
        add(&first, second->at[i]);
    return first;
}

static void merge_puts_the_high_side_last(const parent *from, uint64_t *seed)
{
    int high = (place_of(&from->local, 0) == MPI_UNDEFINED) == random_below(seed, 2);
    ranks ours_first = joined(from->local, &from->remote);
    ranks theirs_first = joined(from->remote, &from->local);
    MPI_Comm comm;
    MPI_Intercomm_merge(from->comm, high * 7, &comm);
    CHECK_EQ(compare(comm, from->comm), MPI_UNEQUAL);
    check_and_free(comm, high ? &theirs_first : &ours_first, NULL);

    int rank;
    MPI_Intercomm_merge(from->comm, 1, &comm);
    MPI_Comm_rank(comm, &rank);
    check_and_free(comm, rank == place_of(&from->local, me) ? &ours_first : &theirs_first, NULL);
}

static void constructors_match_lists(uint64_t *seed, int inter)
{
    parent from = inter ? random_intercomm(seed) : random_intracomm(seed);
    split_orders_by_key_and_then_rank(&from, seed);
    create_takes_the_order_of_the_group(&from, seed);
    duplicates_are_congruent_and_have_their_own_messages(&from);
    if (!getenv("TEST_SPANS_HOSTS"))
        one_host_is_one_shared_communicator(&from);
    if (inter)
        merge_puts_the_high_side_last(&from, seed);
    else
        disjoint_groups_each_get_a_communicator(&from, seed);
    MPI_Comm_free(&from.comm);
}

static void another_order_is_similar(void)
{
    MPI_Comm reversed;
    MPI_Comm_split(WORLD, 0, -me, &reversed);
    CHECK_EQ(compare(reversed, WORLD), all > 1 ? MPI_SIMILAR : MPI_CONGRUENT);
    CHECK_EQ(compare(MPI_COMM_SELF, WORLD), all > 1 ? MPI_UNEQUAL : MPI_CONGRUENT);
    MPI_Comm_free(&reversed);
}

static MPI_Comm split_by_resource(int type, const char *resource)
{
    MPI_Info info = info_with("mpi_hw_resource_type", resource);
    MPI_Comm comm;
    CHECK_EQ(MPI_Comm_split_type(WORLD, type, 0, info, &comm), MPI_SUCCESS);
    MPI_Info_free(&info);
    return comm;
}

/* Binds the ranks to our first two processors in turn. Returns how many of them are in use. */
static int bind_in_turn(void)
{
    cpu_set_t ours, allowed, one;
    sched_getaffinity(0, sizeof ours, &ours);
    MPI_Allreduce(&ours, &allowed, sizeof ours, MPI_BYTE, MPI_BOR, WORLD);
    int used = CPU_COUNT(&allowed) > 1 && all > 1 ? 2 : 1;
    CPU_ZERO(&one);
    for (int cpu = 0, skip = me % used; CPU_COUNT(&one) == 0; cpu++)
        if (CPU_ISSET(cpu, &allowed) && skip-- == 0)
            CPU_SET(cpu, &one);
    DIR *threads = opendir("/proc/self/task"); /* a fabric's library may have some too */
    CHECK(threads);
    for (struct dirent *entry; (entry = readdir(threads));)
        CHECK_EQ(sched_setaffinity((pid_t)strtol(entry->d_name, NULL, 10), sizeof one, &one), 0);
    closedir(threads);
    return used;
}

static void hardware_splits_follow_the_binding(void)
{
    int used = bind_in_turn(), found;
    ranks whole = span(0, all), neighbours = {0};
    for (int rank = me % used; rank < all; rank += used)
        add(&neighbours, rank);
    int guided = MPI_COMM_TYPE_HW_GUIDED;
    check_and_free(split_by_resource(guided, "hwloc://PU"), &neighbours, NULL);
    check_and_free(split_by_resource(MPI_COMM_TYPE_RESOURCE_GUIDED, "hwthread"), &neighbours, NULL);
    check_and_free(split_by_resource(guided, "mpi_shared_memory"), &whole, NULL);
    CHECK(split_by_resource(guided, "teapot") == MPI_COMM_NULL);

    MPI_Info info;
    char value[MPI_MAX_INFO_VAL];
    MPI_Get_hw_resource_info(&info);
    MPI_Info_get_string(info, "hwloc://PU", &(int){sizeof value}, value, &found);
    CHECK(found && strcmp(value, "true") == 0);

    MPI_Comm comm;
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_HW_UNGUIDED, 0, info, &comm);
    MPI_Info_get_string(info, "mpi_hw_resource_type", &(int){sizeof value}, value, &found);
    CHECK_EQ(found, used > 1);
    check_and_free(comm, used > 1 ? &neighbours : &(ranks){0}, NULL);
    if (found)
        check_and_free(split_by_resource(guided, value), &neighbours, NULL);
    MPI_Info_free(&info);

    /* The last rank stays out. */
    int joins = me < all - 1;
    ranks others = {0};
    for (int rank = me % used; joins && used > 1 && all > 2 && rank < all - 1; rank += used)
        add(&others, rank);
    MPI_Comm_split_type(WORLD, joins ? MPI_COMM_TYPE_HW_UNGUIDED : MPI_UNDEFINED, 0, MPI_INFO_NULL,
                        &comm);
    check_and_free(comm, &others, NULL);
}

static void check_name(MPI_Comm comm, const char *expected)
{
    char name[MPI_MAX_OBJECT_NAME];
    int length;
    MPI_Comm_get_name(comm, name, &length);
    CHECK_TEXT(name, expected);
    CHECK_EQ(length, strlen(expected));
}

static void names_and_hints_belong_to_one_communicator(void)
{
    check_name(WORLD, "MPI_COMM_WORLD");
    check_name(MPI_COMM_SELF, "MPI_COMM_SELF");
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    check_name(comm, "");
    MPI_Comm_set_name(comm, " a name  ");
    check_name(comm, " a name");
    char name[2 * MPI_MAX_OBJECT_NAME] = "";
    MPI_Comm_set_name(comm, memset(name, 'x', sizeof name - 1));
    name[MPI_MAX_OBJECT_NAME - 1] = '\0';
    check_name(comm, name);

    MPI_Info info = info_with("mpi_assert_exact_length", "true");
    MPI_Info_set(info, "unheard_of", "1");
    MPI_Info_set(info, "mpi_assert_memory_alloc_kinds", "system");
    MPI_Comm_set_info(comm, info);
    MPI_Info_free(&info);
    MPI_Comm_set_info(comm, MPI_INFO_ENV);
    check_hint(comm, "mpi_assert_exact_length", "true");
    check_hint(comm, "mpi_assert_memory_alloc_kinds", "system");
    check_hint(comm, "unheard_of", NULL);
    check_hint(WORLD, "mpi_assert_exact_length", "false");
    MPI_Comm_free(&comm);
}

static int count_deletion(MPI_Comm comm, int key, void *value, void *state)
{
    ++*(int *)value;
    return MPI_SUCCESS;
}

static void a_freed_communicator_finishes_its_requests(void)
{
    MPI_Comm comm;
    MPI_Request receive, send;
    int key, deletions = 0, got = -1;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, count_deletion, &key, NULL);
    MPI_Comm_set_attr(comm, key, &deletions);
    MPI_Irecv(&got, 1, MPI_INT, (me + 1) % all, 0, comm, &receive);
    MPI_Issend(&me, 1, MPI_INT, (me + all - 1) % all, 0, comm, &send);
    MPI_Comm stale = comm;
    MPI_Comm_free(&comm);
    CHECK_EQ(deletions, 1);
    CHECK_CLASS(MPI_Barrier(stale), MPI_ERR_COMM);
    MPI_Wait(&receive, MPI_STATUS_IGNORE);
    MPI_Wait(&send, MPI_STATUS_IGNORE);
    CHECK_EQ(got, (me + 1) % all);
    MPI_Comm_free_keyval(&key);
}

static void a_hundred_thousand_can_be_live(void)
{
    enum { MANY = 100000 };
    MPI_Comm *comms = allocate(MANY, sizeof *comms);
    for (int i = 0; i < MANY; i++)
        CHECK_EQ(MPI_Comm_dup(i ? comms[i / 2] : WORLD, &comms[i]), MPI_SUCCESS);
    for (int i = 0, sum; i < MANY; i += MANY / 20) {
        MPI_Allreduce(&i, &sum, 1, MPI_INT, MPI_SUM, comms[i]);
        CHECK_EQ(sum, i * all);
    }
    for (int i = 0; i < MANY; i += 2) /* MPI_Finalize frees the others */
        MPI_Comm_free(&comms[i]);
    free(comms);
}

static void bad_arguments_are_refused(void)
{
    MPI_Comm comm = WORLD;
    MPI_Group group;
    CHECK_CLASS(MPI_Comm_free(&comm), MPI_ERR_COMM);
    CHECK(comm == WORLD);
    CHECK_CLASS(MPI_Comm_split(WORLD, -5, 0, &comm), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Comm_split_type(WORLD, 12345, 0, MPI_INFO_NULL, &comm), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Comm_remote_size(WORLD, &(int){0}), MPI_ERR_COMM);
    CHECK_CLASS(MPI_Comm_remote_group(WORLD, &group), MPI_ERR_COMM);
    CHECK_CLASS(MPI_Intercomm_merge(WORLD, 0, &comm), MPI_ERR_COMM);
    CHECK_CLASS(MPI_Comm_create_group(WORLD, everyone, -1, &comm), MPI_ERR_TAG);
    CHECK_CLASS(MPI_Intercomm_create(WORLD, all, WORLD, 0, 0, &comm), MPI_ERR_RANK);
    if (all > 1)
        CHECK_CLASS(MPI_Comm_create(MPI_COMM_SELF, everyone, &comm), MPI_ERR_GROUP);

    /* Only the leader can see these. */
    CHECK_CLASS(MPI_Intercomm_create(WORLD, 0, MPI_COMM_NULL, 0, 0, &comm), MPI_ERR_COMM);
    CHECK_CLASS(MPI_Intercomm_create(WORLD, 0, WORLD, all, 0, &comm), MPI_ERR_RANK);
    CHECK_CLASS(MPI_Intercomm_create(WORLD, 0, WORLD, all - 1, 0, &comm), MPI_ERR_RANK);
    CHECK(comm == MPI_COMM_NULL);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_group(WORLD, &everyone);
    meet_everyone(everyone);
    uint64_t seed = test_seed();
    for (int round = 0; round < 30; round++)
        constructors_match_lists(&seed, all > 1 && round % 2);
    another_order_is_similar();
    names_and_hints_belong_to_one_communicator();
    a_hundred_thousand_can_be_live();
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    a_freed_communicator_finishes_its_requests();
    bad_arguments_are_refused();
    if (!getenv("TEST_SPANS_HOSTS"))
        hardware_splits_follow_the_binding();
    MPI_Group_free(&everyone);
    MPI_Finalize();
}
