/* Communicators with no parent, as sessions come and go, and threads that make them at once. */
/* test: ranks=0,2,5 */
/* test: ranks=6 SONDE_MCA_comm_prefetch_limit=0 */
#include <pthread.h>

#include "members.h"

static MPI_Session begin_session(void)
{
    MPI_Session session;
    MPI_Info info = info_with("thread_level", "MPI_THREAD_MULTIPLE");
    MPI_Session_init(info, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Info_free(&info);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &everyone);
    meet_everyone(everyone);
    return session;
}

static void end_session(MPI_Session session)
{
    MPI_Group_free(&everyone);
    MPI_Session_finalize(&session);
}

static MPI_Comm comm_of(const ranks *list, const char *tag)
{
    MPI_Group group = group_of(list);
    MPI_Comm comm;
    MPI_Comm_create_from_group(group, tag, MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Group_free(&group);
    return comm;
}

static void any_subgroup_meets(uint64_t *seed, const char *tag)
{
    ranks list = random_subset(seed, all);
    for (int again = 0; again < 2; again++)
        check_and_free(comm_of(&list, tag), &list, NULL);
}

static void two_groups_meet(uint64_t *seed, const char *tag)
{
    ranks order = shuffled(seed, all);
    int cut = 1 + (int)random_below(seed, all - 1), side = place_of(&order, me) >= cut;
    ranks sides[] = {slice(&order, 0, cut), slice(&order, cut, all)};
    int leaders[] = {(int)random_below(seed, cut), (int)random_below(seed, all - cut)};
    MPI_Group local = group_of(&sides[side]), remote = group_of(&sides[!side]);
    MPI_Info info = info_with("mpi_assert_allow_overtaking", "true");
    for (int again = 0; again < 2; again++) {
        MPI_Comm comm;
        MPI_Intercomm_create_from_groups(local, leaders[side], remote, leaders[!side], tag, info,
                                         MPI_ERRORS_RETURN, &comm);
        MPI_Errhandler handler;
        MPI_Comm_get_errhandler(comm, &handler);
        CHECK(handler == MPI_ERRORS_RETURN);
        check_hint(comm, "mpi_assert_allow_overtaking", "true");
        check_and_free(comm, &sides[side], &sides[!side]);
    }
    MPI_Info_free(&info);
    MPI_Group_free(&local);
    MPI_Group_free(&remote);
}

/* One rank is late each time, and others have had more sessions than the rest. */
static void groups_meet_while_sessions_come_and_go(uint64_t *seed)
{
    for (int round = 0; round < 12; round++) {
        MPI_Session session = begin_session();
        any_subgroup_meets(seed, "the same tag");
        if (all > 1)
            two_groups_meet(seed, "the same tag");
        end_session(session);
        if (random_below(seed, all) == me)
            usleep(5000);
        if (random_below(seed, all) == me)
            end_session(begin_session());
    }
}

typedef struct worker {
    pthread_t thread;
    int index;
    MPI_Comm own, shared;
} worker;

static void *make_communicators(void *argument)
{
    const worker *self = argument;
    uint64_t seed = test_seed() + self->index;
    ranks whole = span(0, all);
    char tag[] = {(char)('a' + self->index), '\0'};
    for (int round = 0; round < 8; round++) {
        MPI_Comm comm;
        MPI_Comm_dup(self->own, &comm);
        check_and_free(comm, &whole, NULL);
        ranks order = shuffled(&seed, all);
        MPI_Comm_split(self->own, 0, place_of(&order, me), &comm);
        check_and_free(comm, &order, NULL);
        MPI_Comm_create_group(self->shared, everyone, self->index, &comm);
        check_and_free(comm, &whole, NULL);
        any_subgroup_meets(&seed, tag);
        if (all > 1)
            two_groups_meet(&seed, tag);
    }
    return NULL;
}

static void threads_make_communicators_at_once(MPI_Comm world)
{
    worker workers[3];
    for (int i = 0; i < LENGTH(workers); i++) {
        workers[i] = (worker){.index = i, .shared = world};
        MPI_Comm_dup(world, &workers[i].own);
    }
    for (int i = 0; i < LENGTH(workers); i++)
        pthread_create(&workers[i].thread, NULL, make_communicators, &workers[i]);
    for (int i = 0; i < LENGTH(workers); i++)
        pthread_join(workers[i].thread, NULL);
}

static void process_sets_guide_a_split(MPI_Comm world)
{
    const char *names[] = {"mpi://WORLD", "mpi://SELF", "mpi://NOTHING"};
    const ranks expected[] = {span(0, all), span(me, me + 1), {0}};
    for (int i = 0; i < LENGTH(names); i++) {
        MPI_Info info = info_with("mpi_pset_name", names[i]);
        MPI_Comm comm;
        MPI_Comm_split_type(world, MPI_COMM_TYPE_RESOURCE_GUIDED, 0, info, &comm);
        check_and_free(comm, &expected[i], NULL);
        MPI_Info_free(&info);
    }
}

static int bridge(MPI_Group local, int local_leader, MPI_Group remote, MPI_Comm *comm)
{
    return MPI_Intercomm_create_from_groups(local, local_leader, remote, 0, "", MPI_INFO_NULL,
                                            MPI_ERRORS_RETURN, comm);
}

static void bad_groups_and_tags_are_refused(void)
{
    MPI_Comm comm;
    CHECK_CLASS(bridge(everyone, 0, everyone, &comm), MPI_ERR_GROUP);
    CHECK_CLASS(bridge(everyone, all, everyone, &comm), MPI_ERR_RANK);
    CHECK_CLASS(bridge(everyone, 0, MPI_GROUP_EMPTY, &comm), MPI_SUCCESS);
    CHECK(comm == MPI_COMM_NULL);
    char tag[MPI_MAX_STRINGTAG_LEN + 2] = "";
    memset(tag, 't', sizeof tag - 1);
    CHECK_CLASS(MPI_Comm_create_from_group(everyone, tag, MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm),
                MPI_ERR_ARG);
}

int main(void)
{
    uint64_t seed = test_seed();
    groups_meet_while_sessions_come_and_go(&seed);

    MPI_Session session = begin_session();
    ranks whole = span(0, all);
    MPI_Comm world = comm_of(&whole, "world");
    threads_make_communicators_at_once(world);
    process_sets_guide_a_split(world);
    bad_groups_and_tags_are_refused();
    end_session(session); /* which frees the communicators that are left */
}
