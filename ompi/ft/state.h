/* What the parts of ompi/ft share. */
#ifndef OMPI_FT_STATE_H
#define OMPI_FT_STATE_H

#include "generated/ft.h"
#include "ompi/core/error.h"
#include "ompi/ft/ft.h"
#include "ompi/p2p/packet.h"

typedef enum ft_subject {
    FT_REVOKE,
    FT_BALLOT,
    FT_PROPOSAL,
    FT_COMMIT,
    FT_ASK_ARRIVAL,
    FT_ARRIVED
} ft_subject;

typedef struct ft_header {
    uint8_t type; /* OMPI_PACKET_FT */
    uint8_t subject;
    uint16_t unused;
    uint32_t number; /* of the agreement or the barrier on the communicator */
    uint64_t context;
} ft_header;

/* Each protocol's handlers for packets, which may be malformed, and for failures or revocations. */
void ft_revoke_receive(const ft_header *header);
void ft_revoke_on_failure(void);
bool ft_agreement_receive(opal_peer *from, const ft_header *header, size_t bytes);
void ft_agreement_on_failure(void);
bool ft_barrier_receive(opal_peer *from, const ft_header *header);
void ft_barrier_on_revocation(uint64_t context);

#endif
