/* The process sets of a session: the standard's two, and those that "mpirun --pset" names. */
#include <stdlib.h>
#include <string.h>

#include "generated/session.h"
#include "ompi/core/error.h"
#include "ompi/core/group.h"
#include "ompi/core/info.h"
#include "opal/util/process.h"

enum { PSET_WORLD, PSET_SELF, STANDARD_PSETS };
static const char *const standard_names[STANDARD_PSETS] = {"mpi://WORLD", "mpi://SELF"};

/* Consecutive ranks of a named set. A set has one for each of its programs. */
typedef struct pset_part {
    const char *name;
    int pset, first, count;
} pset_part;

static pset_part *parts;
static int part_count, pset_count;

static const char *name_of(int pset)
{
    for (int i = 0; i < part_count; i++)
        if (parts[i].pset == pset)
            return parts[i].name;
    return standard_names[pset];
}

static int index_of(const char *name)
{
    int pset = 0;
    while (pset < pset_count && strcasecmp(name, name_of(pset)) != 0)
        pset++;
    return pset;
}

/* The variable has a line "FIRST COUNT NAME" for each part, in the order of the ranks. */
static int count_psets(void)
{
    static char *text; /* the names point into it */
    if (text)
        return pset_count;
    pset_count = STANDARD_PSETS;
    text = opal_strdup(getenv(OPAL_PSETS_VARIABLE) ? getenv(OPAL_PSETS_VARIABLE) : "");
    long next = 0;
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        long first = strtol(line, &line, 10), count = strtol(line, &line, 10);
        if (*line++ != ' ' || first < next || count < 1 || count > opal_process.size - first)
            break;
        next = first + count;
        int pset = index_of(line);
        parts = opal_resize(parts, part_count + 1, sizeof *parts);
        parts[part_count++] = (pset_part){line, pset, (int)first, (int)count};
        pset_count += pset == pset_count;
    }
    return pset_count;
}

int ompi_session_get_num_psets(ompi_session *session, ompi_info *info, int *npset_names)
{
    *npset_names = count_psets();
    return MPI_SUCCESS;
}

int ompi_session_get_nth_pset(ompi_session *session, ompi_info *info, int n, int *pset_len,
                              char *pset_name)
{
    if (n < 0 || n >= count_psets())
        return ompi_error(MPI_ERR_ARG, "n is %d, and there are %d process sets", n, count_psets());
    if (*pset_len < 0)
        return ompi_bad_length("pset_len", *pset_len);
    if (*pset_len > 0 && !pset_name)
        return ompi_bad_pointer("pset_name");
    ompi_text_out(pset_name, pset_len, name_of(n));
    return MPI_SUCCESS;
}

static int find_pset(const char *name, int *pset)
{
    int count = count_psets();
    *pset = index_of(name);
    if (*pset < count)
        return MPI_SUCCESS;
    return ompi_error(MPI_ERR_ARG, "pset_name is \"%s\", and the process sets are %s and %s%s",
                      name, standard_names[PSET_WORLD], standard_names[PSET_SELF],
                      part_count ? ", besides those of --pset" : "");
}

static ompi_group *group_of(ompi_session *session, int pset)
{
    if (pset < STANDARD_PSETS)
        return pset == PSET_WORLD ? ompi_group_of_job(session) : ompi_group_of_self(session);
    opal_ranks ranks = {0};
    for (const pset_part *part = parts; part < parts + part_count; part++)
        if (part->pset == pset)
            opal_ranks_append(&ranks, (opal_run){part->first, 1, part->count});
    return ompi_group_of_ranks(session, &ranks);
}

int ompi_session_get_pset_info(ompi_session *session, const char *pset_name, ompi_info **info)
{
    int pset;
    int error = find_pset(pset_name, &pset);
    if (error)
        return error;
    ompi_group *group = group_of(session, pset);
    *info = ompi_info_new();
    ompi_info_put_integer(*info, "mpi_size", group->size);
    ompi_release(group);
    return MPI_SUCCESS;
}

int ompi_group_from_session_pset(ompi_session *session, const char *pset_name,
                                 ompi_group **newgroup)
{
    int pset;
    int error = find_pset(pset_name, &pset);
    if (!error)
        *newgroup = group_of(session, pset);
    return error;
}
