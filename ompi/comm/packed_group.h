/* Packed groups: a group as bytes, for processes that may not know its members. For another job
 * that is every member's endpoint address. Within a job it is their ranks and generations, as runs.
 */
#ifndef OMPI_COMM_PACKED_GROUP_H
#define OMPI_COMM_PACKED_GROUP_H

#include "ompi/core/group.h"

typedef struct ompi_packed_group {
    uint64_t bytes;   /* of all of it */
    uint64_t context; /* a random one, chosen by its maker */
    uint64_t size;
    uint32_t maker;    /* the rank that packed it */
    uint16_t in_job;   /* it has the second form */
    uint16_t reopened; /* in that form: some member's generation is not the first */
    unsigned char members[];
} ompi_packed_group;

/* Packs the current endpoint addresses of a group whose members have been introduced. Runs progress
 * until it has them. The caller frees the result. */
ompi_packed_group *ompi_packed_group_of(const ompi_group *group, uint64_t context);

/* Packs a group within our job, for other ranks of that job. */
ompi_packed_group *ompi_packed_group_in_job(const ompi_group *group, uint64_t context);

/* Whether these unchecked bytes, aligned to 8, are laid out as a packed group of this form that is
 * not empty. */
bool ompi_packed_group_is_sound(const void *data, size_t bytes, bool in_job);

/* Introduces the members of a sound packed group. Returns their group, or NULL if they are
 * malformed or an endpoint address appears twice. */
ompi_group *ompi_packed_group_introduce(const ompi_packed_group *packed_group,
                                        ompi_session *session);

#endif
