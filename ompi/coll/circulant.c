/* Reduce-scatter and allgather on a circulant graph (Träff, 2024). Each round halves, rounding up,
 * the number of parts for which a member still acts. Those are its own and the next ones round the
 * row. The allgather is the same rounds backwards. */
#include "ompi/coll/algorithms.h"

/* Parts that wrap round the end of the row lie in two spans, of which either may be empty. */
typedef struct spans {
    coll_data of[2];
} spans;

static spans spans_of(const coll_team *team, const coll_row *row, int first, int count)
{
    int before_end = OPAL_MIN(count, team->size - first);
    return (spans){{coll_span(row, first, before_end), coll_span(row, 0, count - before_end)}};
}

static void move(coll_schedule *schedule, void (*transfer)(coll_schedule *, coll_data, int),
                 spans data, int rank)
{
    for (int i = 0; i < 2; i++)
        if (coll_bytes(data.of[i]))
            transfer(schedule, data.of[i], rank);
}

void coll_circulant_reduce_scatter(coll_schedule *schedule, const coll_team *team,
                                   const coll_row *row)
{
    coll_data spare = coll_scratch(schedule, team->size / 2 * row->each, row->whole.type);
    for (int held = team->size, kept; held > 1; held = kept) {
        kept = held - held / 2;
        int to = coll_ahead(team, kept), from = coll_ahead(team, -kept);
        spans ours = spans_of(team, row, team->self, held - kept);
        spans theirs = {{coll_slice(spare, 0, ours.of[0].count),
                         coll_slice(spare, ours.of[0].count, ours.of[1].count)}};
        move(schedule, coll_recv, theirs, coll_member_rank(team, from));
        move(schedule, coll_send, spans_of(team, row, to, held - kept), coll_member_rank(team, to));
        coll_wait(schedule);
        for (int i = 0; i < 2; i++)
            coll_combine(schedule, ours.of[i], theirs.of[i], ours.of[i]);
    }
}

static void gather_up_to(coll_schedule *schedule, const coll_team *team, const coll_row *row,
                         int held)
{
    if (held == 1)
        return;
    int kept = held - held / 2;
    gather_up_to(schedule, team, row, kept);
    int from = coll_ahead(team, kept), to = coll_ahead(team, -kept);
    move(schedule, coll_recv, spans_of(team, row, from, held - kept), coll_member_rank(team, from));
    move(schedule, coll_send, spans_of(team, row, team->self, held - kept),
         coll_member_rank(team, to));
    coll_wait(schedule);
}

void coll_circulant_allgather(coll_schedule *schedule, const coll_team *team, const coll_row *row)
{
    gather_up_to(schedule, team, row, team->size);
}
