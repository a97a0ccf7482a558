/* Agreement among a communicator's live members, even if some die meanwhile. Private to ompi/ft. */
#ifndef OMPI_FT_AGREEMENT_H
#define OMPI_FT_AGREEMENT_H

#include "ompi/ft/state.h"

/* One member's contribution, or the value that all decide on. */
typedef struct ft_value {
    uint64_t context;     /* a fresh one */
    int32_t flags[2];     /* the AND over the group with member 0, and over the other */
    int32_t acknowledged; /* the fewest failures that any member has acknowledged */
    int32_t unused;
    uint8_t dead[]; /* a bit for each member that did not take part, or that any knew to be dead */
} ft_value;

static inline bool ft_is_dead(const ft_value *value, int member)
{
    return value->dead[member / 8] >> member % 8 & 1;
}

/* Receives the decision, perhaps inside a packet handler. Its dead are marked as failed by then. */
typedef void ft_decided(void *state, const ft_value *value);

/* Returns an error unless a value with a bit for each member fits in one packet. */
int ft_agreement_check(const ompi_comm *comm);

/* Collective, and never waits. The caller holds the communicator until `decided` is called, which
 * may be at once. */
void ft_agreement_start(ompi_comm *comm, int flag, ft_decided *decided, void *state);

#endif
