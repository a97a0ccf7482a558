/* Rosters: a group as bytes, for processes that may never have met its members. */
#ifndef OMPI_COMM_PACKED_GROUP_H
#define OMPI_COMM_PACKED_GROUP_H

#include "ompi/core/group.h"

typedef struct ompi_packed_group {
    uint64_t bytes;   /* of all of it */
    uint64_t context; /* that its maker drew */
    uint64_t size;
    uint64_t maker; /* its rank */
    unsigned char endpoints[];
} ompi_packed_group;

/* The current cards of a group whose members have been introduced, to free(). */
ompi_packed_group *ompi_packed_group_of(const ompi_group *group, uint64_t context);

/* Whether these unchecked bytes, aligned to 8, are laid out as a roster of at least one card. */
bool ompi_packed_group_is_sound(const void *data, size_t bytes);

/* Introduces the members of a sound roster. Returns their group, or NULL if a card is malformed or
 * a process appears twice. */
ompi_group *ompi_packed_group_introduce(const ompi_packed_group *packed_group,
                                        ompi_session *session);

#endif
