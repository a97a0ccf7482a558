/* Rosters: a group as bytes, for processes that may never have met its members. */
#ifndef OMPI_ROSTER_H
#define OMPI_ROSTER_H

#include "ompi/core/group.h"

typedef struct ompi_roster {
    uint64_t bytes;   /* of all of it */
    uint64_t context; /* that its maker drew */
    uint64_t size;
    uint64_t maker; /* its rank */
    unsigned char cards[];
} ompi_roster;

/* The current cards of a group whose members have been introduced, to free(). */
ompi_roster *ompi_roster_of(const ompi_group *group, uint64_t context);

/* Whether these unchecked bytes, aligned to 8, are laid out as a roster of at least one card. */
bool ompi_roster_is_sound(const void *data, size_t bytes);

/* Introduces the members of a sound roster. Returns their group, or NULL if a card is malformed or
 * a process appears twice. */
ompi_group *ompi_roster_introduce(const ompi_roster *roster, ompi_session *session);

#endif
