/* A job and its child publish and look up a name that an unrelated job has published too. */
#include "mpi/dpm/talk.h"

static void check_finds(const char *service, const char *port)
{
    char found[MPI_MAX_PORT_NAME];
    CHECK_EQ(MPI_Lookup_name(service, MPI_INFO_NULL, found), MPI_SUCCESS);
    CHECK_TEXT(found, port);
}

/* The publisher is rank 0 of `all`. */
static void share_name(const char *service, MPI_Comm all)
{
    char port[MPI_MAX_PORT_NAME];
    if (rank_in(all) == 0) {
        MPI_Open_port(MPI_INFO_NULL, port);
        CHECK_EQ(MPI_Publish_name(service, MPI_INFO_NULL, port), MPI_SUCCESS);
    }
    MPI_Bcast(port, sizeof port, MPI_CHAR, 0, all);
    check_finds(service, port);
    CHECK_CLASS(MPI_Publish_name(service, MPI_INFO_NULL, port), MPI_ERR_SERVICE);
    MPI_Barrier(all);
    if (rank_in(all) == 0)
        CHECK_EQ(MPI_Unpublish_name(service, MPI_INFO_NULL, port), MPI_SUCCESS);
    MPI_Barrier(all);
}

int main(int argc, char **argv)
{
    MPI_Comm inter, all;
    MPI_Init(NULL, NULL);
    return_errors();
    MPI_Comm_get_parent(&inter);
    int is_child = inter != MPI_COMM_NULL;
    if (!is_child)
        CHECK_EQ(MPI_Comm_spawn(argv[0], argv + 1, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &inter,
                                MPI_ERRCODES_IGNORE),
                 MPI_SUCCESS);
    for (int child_publishes = 0; child_publishes < 2; child_publishes++) {
        MPI_Intercomm_merge(inter, is_child != child_publishes, &all);
        share_name(argv[1], all);
        MPI_Comm_free(&all);
    }
    MPI_Comm_disconnect(&inter);
    return MPI_Finalize();
}
