/* Deals out the pieces of an allgather or a reduce-scatter. A window of them then has roots on all
 * hosts, which loads the links evenly. */
#include <stdlib.h>

#include "ompi/coll/algorithms.h"

typedef struct coll_owner {
    int rank;
    coll_place place;
    int64_t length, pieces;
} owner;

/* Those with the most pieces come first, so each pass is over a start of the list. */
static int by_turn(const void *left, const void *right)
{
    const owner *a = left, *b = right;
    if (a->pieces != b->pieces)
        return a->pieces > b->pieces ? -1 : 1;
    if (a->place.lane != b->place.lane)
        return a->place.lane - b->place.lane;
    return a->place.host - b->place.host;
}

coll_pieces coll_cut_pieces(coll_schedule *schedule, const int64_t *lengths, int64_t units)
{
    owner *owners = coll_allocate(schedule, schedule->size * sizeof *owners);
    if (!owners || !lengths)
        return (coll_pieces){0};
    for (int rank = 0; rank < schedule->size; rank++)
        owners[rank] = (owner){.rank = rank,
                               .place = coll_place_of(schedule->hierarchy, rank),
                               .length = lengths[rank],
                               .pieces = lengths[rank] ? (lengths[rank] - 1) / units + 1 : 0};
    qsort(owners, schedule->size, sizeof *owners, by_turn);
    return (coll_pieces){.owners = owners, .count = schedule->size, .units = units};
}

bool coll_next_piece(coll_pieces *pieces, int64_t index, coll_piece *piece)
{
    if (index == 0) {
        pieces->number = pieces->next = 0;
    } else if (pieces->next == pieces->count ||
               pieces->owners[pieces->next].pieces <= pieces->number) {
        pieces->number++;
        pieces->next = 0;
    }
    const owner *next = &pieces->owners[pieces->next++];
    if (next->pieces <= pieces->number)
        return false;
    int64_t first = pieces->number * pieces->units;
    *piece = (coll_piece){.rank = next->rank,
                          .lane = next->place.lane,
                          .number = pieces->number,
                          .first = first,
                          .count = OPAL_MIN(pieces->units, next->length - first)};
    return true;
}
