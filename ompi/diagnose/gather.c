/* Gathers bytes, and lines that ranks may share. */
#include "ompi/diagnose/gather.h"

#include <stdlib.h>
#include <string.h>

#include "ompi/coll/coll.h"
#include "ompi/core/comm.h"
#include "ompi/datatype/datatype.h"

ompi_pieces ompi_gather_pieces(ompi_comm *comm, const void *piece, size_t bytes)
{
    ompi_datatype *number = ompi_type(MPI_INT64_T), *byte = ompi_type(MPI_BYTE);
    int count = comm->rank == 0 ? comm->size : 0;
    int64_t own = (int64_t)bytes, *sizes = opal_alloc(2 * count + 1, sizeof *sizes);
    int64_t *starts = sizes + count;
    int error = ompi_gather(&own, 1, number, sizes, 1, number, 0, comm, OMPI_BLOCKING);
    for (int rank = 0; !error && rank < count; rank++)
        starts[rank + 1] = starts[rank] + sizes[rank];
    ompi_pieces pieces = {opal_alloc(starts[count] + 1, 1), starts[count]};
    if (!error)
        error = ompi_gatherv(piece, own, byte, pieces.all, (ompi_numbers){sizes, true},
                             (ompi_numbers){starts, true}, byte, 0, comm, OMPI_BLOCKING);
    free(sizes);
    if (!error && count)
        return pieces;
    free(pieces.all);
    return (ompi_pieces){0};
}

/* Each rank's lines end with a null byte. */
static char *merge(char *all, const char *end)
{
    ompi_fact *facts = NULL;
    size_t count = 0;
    for (int rank = 0; all < end; rank++) {
        char *rest = all;
        all += strlen(all) + 1;
        for (char *line; (line = strsep(&rest, "\n")) && *line;) {
            facts = opal_resize(facts, count + 1, sizeof *facts);
            facts[count++] = (ompi_fact){rank, line};
        }
    }
    ompi_text text;
    ompi_print_facts(ompi_text_open(&text), facts, count, SIZE_MAX);
    free(facts);
    return ompi_text_close(&text);
}

char *ompi_gather_lines(ompi_comm *comm, char *lines)
{
    ompi_pieces pieces = ompi_gather_pieces(comm, lines, strlen(lines) + 1);
    char *merged = pieces.all ? merge(pieces.all, (char *)pieces.all + pieces.bytes) : NULL;
    free(pieces.all);
    free(lines);
    return merged;
}
