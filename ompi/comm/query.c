/* What a communicator can be asked, and its name and hints. */
#include <stdlib.h>
#include <string.h>

#include "generated/comm.h"
#include "generated/group.h"
#include "ompi/comm/life.h"
#include "ompi/core/comm.h"
#include "ompi/core/error.h"
#include "ompi/core/info.h"
#include "ompi/core/session.h"

static const ompi_hint known_hints[] = {
    {"mpi_assert_no_any_tag", "false"},
    {"mpi_assert_no_any_source", "false"},
    {"mpi_assert_exact_length", "false"},
    {"mpi_assert_allow_overtaking", "false"},
    {"mpi_assert_strict_persistent_collective_ordering", "false"},
    {NULL, NULL},
};

static int not_inter(void)
{
    return ompi_error(MPI_ERR_COMM, "comm is not an intercommunicator");
}

int ompi_comm_remote_size(ompi_comm *comm, int *size)
{
    if (!comm->remote)
        return not_inter();
    *size = comm->remote->size;
    return MPI_SUCCESS;
}

int ompi_comm_remote_group(ompi_comm *comm, ompi_group **group)
{
    if (!comm->remote)
        return not_inter();
    *group = ompi_retain(comm->remote);
    return MPI_SUCCESS;
}

static int compare_groups(ompi_group *group1, ompi_group *group2)
{
    int result = group1 == group2 ? MPI_IDENT : MPI_UNEQUAL;
    if (group1 && group2)
        ompi_group_compare(group1, group2, &result);
    return result;
}

int ompi_comm_compare(ompi_comm *comm1, ompi_comm *comm2, int *result)
{
    int local = compare_groups(comm1->group, comm2->group);
    int remote = compare_groups(comm1->remote, comm2->remote);
    if (comm1 == comm2)
        *result = MPI_IDENT;
    else if (local == MPI_UNEQUAL || remote == MPI_UNEQUAL)
        *result = MPI_UNEQUAL;
    else
        *result = local == MPI_IDENT && remote == MPI_IDENT ? MPI_CONGRUENT : MPI_SIMILAR;
    return MPI_SUCCESS;
}

int ompi_comm_set_name(ompi_comm *comm, const char *comm_name)
{
    comm->name = opal_resize(comm->name, MPI_MAX_OBJECT_NAME, 1);
    ompi_name_set(comm->name, comm_name);
    return MPI_SUCCESS;
}

void ompi_comm_apply_hints(ompi_comm *comm, const ompi_info *info)
{
    if (!info)
        return;
    if (!comm->hints)
        comm->hints = ompi_info_new();
    ompi_info_apply(comm->hints, info, known_hints);
    ompi_memory_kinds_inherit(comm->hints, info, comm->session);
}

int ompi_comm_get_info(ompi_comm *comm, ompi_info **info_used)
{
    *info_used = ompi_info_copy(comm->hints);
    ompi_info_apply(*info_used, NULL, known_hints);
    ompi_memory_kinds_inherit(*info_used, NULL, comm->session);
    return MPI_SUCCESS;
}
