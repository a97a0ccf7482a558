/* An error on a group goes to the handler of the session that the group comes from. */
/* test: ranks=2 */
#include <mpi.h>

#include "check.h"

static MPI_Session told;

static void note(MPI_Session *session, int *code, ...)
{
    told = *session;
}

static void check_goes_to(MPI_Group group, MPI_Session session)
{
    MPI_Group unmade;
    int far = 99, out;
    told = MPI_SESSION_NULL;
    CHECK_CLASS(MPI_Group_incl(group, 1, &far, &unmade), MPI_ERR_RANK);
    CHECK(told == session);
    told = MPI_SESSION_NULL;
    CHECK_CLASS(MPI_Group_size(group, NULL), MPI_ERR_ARG);
    CHECK(told == session);
    told = MPI_SESSION_NULL;
    CHECK_CLASS(MPI_Group_translate_ranks(MPI_GROUP_EMPTY, 1, &far, group, &out), MPI_ERR_RANK);
    CHECK(told == session);
    told = MPI_SESSION_NULL;
    CHECK_CLASS(MPI_Group_union(MPI_GROUP_NULL, group, &unmade), MPI_ERR_GROUP);
    CHECK(told == session);
}

static void check_groups_of(MPI_Session session)
{
    MPI_Group groups[3];
    MPI_Comm comm;
    MPI_Group_from_session_pset(session, "mpi://WORLD", &groups[0]);
    MPI_Group_excl(groups[0], 1, (int[]){0}, &groups[1]);
    MPI_Comm_create_from_group(groups[0], "test", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Comm_group(comm, &groups[2]);
    for (int i = 0; i < LENGTH(groups); i++) {
        check_goes_to(groups[i], session);
        MPI_Group_free(&groups[i]);
    }
    MPI_Comm_free(&comm);
}

static void the_worlds_groups_go_to_comm_self(void)
{
    MPI_Group group;
    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Comm_group(MPI_COMM_WORLD, &group);
    check_goes_to(group, MPI_SESSION_NULL);
    MPI_Group_free(&group);
    MPI_Finalize();
}

int main(void)
{
    MPI_Errhandler handler;
    MPI_Session sessions[2];
    MPI_Session_create_errhandler(note, &handler);
    for (int i = 0; i < LENGTH(sessions); i++)
        MPI_Session_init(MPI_INFO_NULL, handler, &sessions[i]);
    MPI_Errhandler_free(&handler);
    for (int i = 0; i < LENGTH(sessions); i++)
        check_groups_of(sessions[i]);
    the_worlds_groups_go_to_comm_self();
    for (int i = 0; i < LENGTH(sessions); i++)
        MPI_Session_finalize(&sessions[i]);
    return 0;
}
