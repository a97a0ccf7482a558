/* Checks the layout of a roster that came from outside. It stands alone, so it can be fuzzed. */
#include <limits.h>

#include "ompi/comm/roster.h"
#include "ompi/core/comm.h"

bool ompi_roster_is_sound(const void *data, size_t bytes)
{
    const ompi_roster *roster = data;
    if (bytes < sizeof *roster || roster->bytes != bytes || roster->maker >= roster->size ||
        roster->size > INT_MAX || roster->context == 0 || roster->context % OMPI_LANES)
        return false;
    size_t room = bytes - sizeof *roster, used = 0;
    for (uint64_t rank = 0; rank < roster->size; rank++) {
        const opal_card *card = (const opal_card *)(roster->cards + used);
        if (room - used < sizeof *card || card->bytes < sizeof *card || card->bytes > room - used ||
            card->bytes % _Alignof(opal_card))
            return false;
        used += card->bytes;
    }
    return used == room;
}
