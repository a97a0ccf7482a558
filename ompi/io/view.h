/* The geometry of a view. A "position" counts the bytes that the view shows, and an "offset" counts
 * those of the file. Only ompi_view_init() and ompi_view_check_range() need the lock. */
#ifndef OMPI_IO_VIEW_H
#define OMPI_IO_VIEW_H

#include "ompi/datatype/datatype.h"

typedef struct ompi_view {
    int64_t displacement;
    ompi_datatype *filetype; /* as the file holds it */
    int64_t etype_bytes;     /* in the file; at least 1 */
    int64_t blocks;          /* separate blocks in one filetype */
    bool overlapping;        /* some of them share bytes */
} ompi_view;

/* Checks the types, which are as the file holds them. The view borrows `filetype`. */
int ompi_view_init(ompi_view *view, int64_t displacement, const ompi_datatype *etype,
                   ompi_datatype *filetype, bool writable);

/* Stores the position of an etype, after checking that no offset overflows from there to `bytes`
 * further on. The functions below take only positions that have passed this check. */
int ompi_view_check_range(const ompi_view *view, int64_t etypes, int64_t bytes, int64_t *position);

int64_t ompi_view_offset(const ompi_view *view, int64_t position);

/* Whether the offsets of these bytes strictly increase. `bytes` must be positive. */
bool ompi_view_ascends(const ompi_view *view, int64_t position, int64_t bytes);

/* The first position in [from, to) that lies at or beyond `offset`, or else `to`. The offsets of
 * the range must ascend. */
int64_t ompi_view_search(const ompi_view *view, int64_t offset, int64_t from, int64_t to);

/* The first etype that starts beyond the last byte of a file of this size. */
int64_t ompi_view_end(const ompi_view *view, int64_t size);

/* Packs what a run has before the displacement `limit`, and returns the end of the packed bytes. */
char *ompi_run_pack(const ompi_run *run, const char *image, int64_t limit, char *packed);

/* How many bytes of an ascending run lie before the displacement `limit`. */
int64_t ompi_run_bytes_before(const ompi_run *run, int64_t limit);

static inline int64_t ompi_run_end(const ompi_run *run)
{
    return run->displacement + (run->count - 1) * run->stride + run->length;
}

#endif
