/* Packed groups: a group as bytes, for processes that may not know its members. */
#ifndef OMPI_COMM_PACKED_GROUP_H
#define OMPI_COMM_PACKED_GROUP_H

#include "ompi/core/group.h"

typedef struct ompi_packed_group {
    uint64_t bytes;   /* of all of it */
    uint64_t context; /* a random one, chosen by its maker */
    uint64_t size;
    uint64_t maker; /* the rank that packed it */
    unsigned char endpoints[];
} ompi_packed_group;

/* Packs the current endpoint addresses of a group whose members have been introduced. The caller
 * frees the result. */
ompi_packed_group *ompi_packed_group_of(const ompi_group *group, uint64_t context);

/* Whether these unchecked bytes, aligned to 8, are laid out as a packed group that is not empty. */
bool ompi_packed_group_is_sound(const void *data, size_t bytes);

/* Introduces the members of a sound packed group. Returns their group, or NULL if an endpoint
 * address is malformed or a process appears twice. */
ompi_group *ompi_packed_group_introduce(const ompi_packed_group *packed_group,
                                        ompi_session *session);

#endif
