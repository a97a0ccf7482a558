/* The process sets that every session has. */
#include <strings.h>

#include "generated/session.h"
#include "ompi/core/error.h"
#include "ompi/core/group.h"
#include "ompi/core/info.h"
#include "opal/util/process.h"

enum { PSET_WORLD, PSET_SELF, PSETS };
static const char *const pset_names[PSETS] = {"mpi://WORLD", "mpi://SELF"};

int ompi_session_get_num_psets(ompi_session *session, ompi_info *info, int *npset_names)
{
    *npset_names = PSETS;
    return MPI_SUCCESS;
}

int ompi_session_get_nth_pset(ompi_session *session, ompi_info *info, int n, int *pset_len,
                              char *pset_name)
{
    if (n < 0 || n >= PSETS)
        return ompi_error(MPI_ERR_ARG, "n is %d, and there are %d process sets", n, PSETS);
    if (*pset_len < 0)
        return ompi_bad_length("pset_len", *pset_len);
    if (*pset_len > 0 && !pset_name)
        return ompi_bad_pointer("pset_name");
    ompi_text_out(pset_name, pset_len, pset_names[n]);
    return MPI_SUCCESS;
}

static int find_pset(const char *name, int *pset)
{
    for (*pset = 0; *pset < PSETS; ++*pset)
        if (strcasecmp(name, pset_names[*pset]) == 0)
            return MPI_SUCCESS;
    return ompi_error(MPI_ERR_ARG, "pset_name is \"%s\", and the process sets are %s and %s", name,
                      pset_names[PSET_WORLD], pset_names[PSET_SELF]);
}

int ompi_session_get_pset_info(ompi_session *session, const char *pset_name, ompi_info **info)
{
    int pset;
    int error = find_pset(pset_name, &pset);
    if (error)
        return error;
    *info = ompi_info_new();
    ompi_info_put_integer(*info, "mpi_size", pset == PSET_WORLD ? opal_process.size : 1);
    return MPI_SUCCESS;
}

int ompi_group_from_session_pset(ompi_session *session, const char *pset_name,
                                 ompi_group **newgroup)
{
    int pset;
    int error = find_pset(pset_name, &pset);
    if (error)
        return error;
    *newgroup = pset == PSET_WORLD ? ompi_group_of_job(session) : ompi_group_of_self(session);
    return MPI_SUCCESS;
}
