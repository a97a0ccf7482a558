/* Maps between the bytes that a view shows and those of the file. */
#include "ompi/io/view.h"

#include <inttypes.h>
#include <string.h>

#include "ompi/core/error.h"

typedef struct survey {
    int64_t start, end; /* of the latest block */
    int64_t blocks;
    bool overlapping;
} survey;

/* Stops at a block that starts before its predecessor. */
static bool survey_run(void *context, const ompi_run *run)
{
    survey *seen = context;
    bool repeats = run->count > 1;
    if (run->displacement < seen->start || (repeats && run->stride < 0))
        return false;
    if (run->displacement < seen->end || (repeats && run->stride < run->length))
        seen->overlapping = true;
    seen->blocks += run->count;
    seen->end = ompi_run_end(run);
    seen->start = seen->end - run->length;
    return true;
}

int ompi_view_init(ompi_view *view, int64_t displacement, const ompi_datatype *etype,
                   ompi_datatype *filetype, bool writable)
{
    if (filetype->size > 0 && (etype->size == 0 || filetype->size % etype->size != 0))
        return ompi_error(MPI_ERR_TYPE,
                          "filetype has %" PRId64 " bytes, and is not made of etypes of %" PRId64,
                          filetype->size, etype->size);

    /* The standard names no class for these three, and programs know this one from MPICH. */
    if (filetype->size > 0 && (filetype->true_lb < 0 || filetype->extent < 0))
        return ompi_error(MPI_ERR_IO, "filetype has a negative displacement or extent");
    survey seen = {0};
    if (filetype->size > 0 && !ompi_walk(filetype, 0, filetype->size, survey_run, &seen))
        return ompi_error(MPI_ERR_IO, "the displacements in filetype decrease");
    if (seen.overlapping && writable)
        return ompi_error(MPI_ERR_IO, "filetype overlaps itself, and the file is writable");

    *view = (ompi_view){.displacement = displacement,
                        .filetype = filetype,
                        .etype_bytes = OPAL_MAX(etype->size, 1),
                        .blocks = seen.blocks,
                        .overlapping = seen.overlapping};
    return MPI_SUCCESS;
}

/* Whether the copy of the filetype that holds this position ends at an offset that fits int64_t. */
static bool is_reachable(const ompi_view *view, int64_t position)
{
    const ompi_datatype *filetype = view->filetype;
    int64_t offset;
    return filetype->size == 0 ||
           !(__builtin_mul_overflow(position / filetype->size, filetype->extent, &offset) ||
             __builtin_add_overflow(offset, view->displacement, &offset) ||
             __builtin_add_overflow(offset, filetype->true_lb + filetype->true_extent, &offset));
}

int ompi_view_check_range(const ompi_view *view, int64_t etypes, int64_t bytes, int64_t *position)
{
    if (etypes < 0)
        return ompi_negative(MPI_ERR_ARG, "offset", etypes);
    int64_t end;
    if (__builtin_mul_overflow(etypes, view->etype_bytes, position) ||
        __builtin_add_overflow(*position, bytes, &end) || !is_reachable(view, end - (bytes > 0)))
        return ompi_error(MPI_ERR_ARG, "offset %" PRId64 " leads beyond the largest file", etypes);
    return MPI_SUCCESS;
}

static bool note_displacement(void *context, const ompi_run *run)
{
    *(int64_t *)context = run->displacement;
    return false;
}

int64_t ompi_view_offset(const ompi_view *view, int64_t position)
{
    const ompi_datatype *filetype = view->filetype;
    if (filetype->size == 0)
        return view->displacement;
    OPAL_ASSERT(position >= 0 && filetype->size % view->etype_bytes == 0 && view->blocks > 0);
    int64_t within = 0;
    ompi_walk(filetype, position % filetype->size, 1, note_displacement, &within);
    return view->displacement + position / filetype->size * filetype->extent + within;
}

bool ompi_view_ascends(const ompi_view *view, int64_t position, int64_t bytes)
{
    const ompi_datatype *filetype = view->filetype;
    OPAL_ASSERT(bytes > 0 && filetype->size > 0);
    bool one_copy = position / filetype->size == (position + bytes - 1) / filetype->size;
    return !view->overlapping && (one_copy || filetype->extent >= filetype->true_extent);
}

int64_t ompi_view_search(const ompi_view *view, int64_t offset, int64_t from, int64_t to)
{
    while (from < to) {
        int64_t middle = from + (to - from) / 2;
        if (ompi_view_offset(view, middle) < offset)
            from = middle + 1;
        else
            to = middle;
    }
    return from;
}

int64_t ompi_view_end(const ompi_view *view, int64_t size)
{
    const ompi_datatype *filetype = view->filetype;
    if (filetype->size == 0 || size <= view->displacement)
        return 0;
    int64_t copies = filetype->extent ? (size - view->displacement) / filetype->extent + 1 : 1;
    int64_t beyond = OPAL_MIN(copies, INT64_MAX / filetype->size) * filetype->size;
    int64_t position = ompi_view_search(view, size, 0, beyond);
    return position / view->etype_bytes + (position % view->etype_bytes != 0);
}

int64_t ompi_run_bytes_before(const ompi_run *run, int64_t limit)
{
    if (limit >= ompi_run_end(run))
        return run->count * run->length;
    int64_t reach = limit - run->displacement;
    if (reach <= 0 || run->count == 1)
        return OPAL_MAX(reach, 0);
    OPAL_ASSERT(run->stride >= run->length);
    return reach / run->stride * run->length + OPAL_MIN(reach % run->stride, run->length);
}

char *ompi_run_pack(const ompi_run *run, const char *image, int64_t limit, char *packed)
{
    int64_t bytes = ompi_run_bytes_before(run, limit);
    int64_t rest = bytes % run->length;
    ompi_run whole = *run;
    whole.count = bytes / run->length;
    ompi_copy_run(packed, image, &whole, true);
    if (rest)
        memcpy(packed + bytes - rest, image + run->displacement + whole.count * run->stride, rest);
    return packed + bytes;
}
