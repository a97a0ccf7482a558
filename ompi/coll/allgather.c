/* Allgather. */
#include "ompi/coll/coll.h"
#include "ompi/coll/device.h"
#include "ompi/coll/exchange.h"
#include "ompi/coll/input.h"

/* Recursive doubling, which sends more than the circulant algorithm unless the members number a
 * power of two. But each message has an answer on the same connection, with its acknowledgement. */
static void gather_by_doubling(coll_schedule *schedule, const coll_team *team, const coll_row *row)
{
    coll_leaves leaves = coll_leaves_of(team->size);
    int leaf = coll_leaf_of(leaves, team->self);
    bool is_paired = leaf < leaves.pairs;
    int partner = is_paired ? coll_member_rank(team, team->self ^ 1) : COLL_NOBODY;
    if (team->self != coll_first_rank(leaves, leaf)) {
        coll_send(schedule, coll_span(row, team->self, 1), partner);
        coll_wait(schedule);
        coll_recv(schedule, row->whole, partner);
        coll_wait(schedule);
        return;
    }
    if (is_paired) {
        coll_recv(schedule, coll_span(row, team->self + 1, 1), partner);
        coll_wait(schedule);
    }
    for (int bit = 1; bit < leaves.count; bit *= 2) {
        int ours = leaf & -bit, theirs = ours ^ bit;
        int rank = coll_member_rank(team, coll_first_rank(leaves, leaf ^ bit));
        int first = coll_first_rank(leaves, ours);
        coll_send(schedule, coll_span(row, first, coll_first_rank(leaves, ours + bit) - first),
                  rank);
        first = coll_first_rank(leaves, theirs);
        coll_recv(schedule, coll_span(row, first, coll_first_rank(leaves, theirs + bit) - first),
                  rank);
        coll_wait(schedule);
    }
    if (is_paired)
        coll_send(schedule, row->whole, partner);
}

/* A packed row of all blocks. In an intracommunicator it is in the order of the hosts. */
typedef struct packed {
    coll_blocks blocks;
    coll_data row;
} packed;

static int unpack_by_host(coll_schedule *schedule, void *state)
{
    const packed *all = state;
    const opal_hostmap *hosts = schedule->hierarchy->hosts;
    const char *next = all->row.buffer;
    for (int host = 0; host < hosts->count; host++) {
        for (int i = 0, size = opal_hostmap_local_size(hosts, host); i < size; i++) {
            coll_data block = coll_block(&all->blocks, opal_hostmap_rank(hosts, host, i));
            if (coll_bytes(block))
                ompi_scatter_bytes(next, (void *)block.buffer, block.type, 0, coll_bytes(block));
            next += coll_bytes(block);
        }
    }
    return MPI_SUCCESS;
}

static int64_t bytes_on_host(const opal_hostmap *hosts, const coll_blocks *all, int host)
{
    int size = opal_hostmap_local_size(hosts, host);
    if (all->layout == COLL_EQUAL)
        return size * coll_bytes(all->base);
    int64_t bytes = 0;
    for (int i = 0; i < size; i++)
        bytes += coll_bytes(coll_block(all, opal_hostmap_rank(hosts, host, i)));
    return bytes;
}

/* Collects our host's blocks at the head of its tree, in the order of their ranks. */
static void gather_on_host(coll_schedule *schedule, coll_data own, const coll_blocks *all,
                           const coll_branch *local, coll_data into)
{
    const coll_hierarchy *hierarchy = schedule->hierarchy;
    coll_team host = coll_on_host(schedule);
    int64_t *starts = coll_allocate(schedule, (host.size + 1) * sizeof *starts);
    if (!starts)
        return;
    starts[0] = 0;
    for (int i = 0; i < host.size; i++)
        starts[i + 1] = starts[i] + coll_bytes(coll_block(all, hierarchy->positions[i].rank));
    coll_row row = {.whole = into, .starts = starts};
    if (!hierarchy->in_rank_order)
        row.whole = coll_scratch_bytes(schedule, into.count);
    coll_copy(schedule, coll_span(&row, host.self, 1), own);
    coll_tree_gather(schedule, &host, local, &row);
    coll_wait(schedule);
    if (hierarchy->in_rank_order || host.self != local->head)
        return;
    for (int64_t i = 0, offset = 0; i < host.size; i++) {
        coll_data block = coll_span(&row, hierarchy->locals[i].position, 1);
        coll_copy(schedule, coll_slice(into, offset, block.count), block);
        offset += block.count;
    }
}

static void plan_tree(coll_schedule *schedule, coll_data own, const coll_blocks *all)
{
    enum { DOUBLING_BYTES = 16 * OPAL_KIB };
    const opal_hostmap *map = schedule->hierarchy->hosts;
    int64_t *starts = coll_allocate(schedule, (map->count + 1) * sizeof *starts);
    if (!starts)
        return;
    starts[0] = 0;
    for (int host = 0; host < map->count; host++)
        starts[host + 1] = starts[host] + bytes_on_host(map, all, host);
    int64_t total = starts[map->count];
    bool is_row = all->layout == COLL_EQUAL && map->consecutive;
    coll_data recv = is_row ? coll_row_of(all->base, schedule->size).whole : coll_raw(NULL, 0);
    void *plain = is_row ? coll_plain(recv) : NULL;
    coll_row row = {plain ? coll_raw(plain, total) : coll_scratch_bytes(schedule, total), 0,
                    starts};

    coll_team host = coll_on_host(schedule), hosts = coll_among_hosts(schedule, 0);
    coll_branch local = coll_trunk(&host, coll_lane_position(schedule->hierarchy, 0));
    gather_on_host(schedule, own, all, &local, coll_span(&row, hosts.self, 1));
    if (host.self == local.head && total <= DOUBLING_BYTES)
        gather_by_doubling(schedule, &hosts, &row);
    else if (host.self == local.head)
        coll_circulant_allgather(schedule, &hosts, &row);
    coll_tree_bcast(schedule, &host, local, row.whole);
    if (is_row) {
        coll_copy(schedule, recv, row.whole);
    } else {
        packed state = {coll_keep_blocks(schedule, all, schedule->size), row.whole};
        coll_call(schedule, unpack_by_host, &state, sizeof state);
    }
}

/* Each piece of a block is a broadcast from the block's rank, so a host receives it only once. */
typedef struct gathering {
    coll_data own;
    coll_blocks all;
    coll_pieces pieces;
    coll_algorithm algorithm;
    int64_t lanes;
} gathering;

static bool plan_segment(coll_schedule *segment, void *state, int64_t index)
{
    gathering *call = state;
    coll_piece piece;
    if (!coll_next_piece(&call->pieces, index, &piece))
        return false;
    coll_data block = piece.rank == segment->rank ? call->own : coll_block(&call->all, piece.rank);
    coll_bcast_segment(segment, block, piece.first, piece.count, piece.rank,
                       coll_path_of(call->algorithm, piece.lane, call->lanes, piece.number));
    return true;
}

static void plan_pipeline(coll_schedule *schedule, coll_data own, const coll_blocks *all,
                          coll_choice choice, int64_t total)
{
    coll_data place = coll_block(all, schedule->rank);
    if (coll_bytes(own) != coll_bytes(place)) { /* the others expect as much as the place takes */
        coll_copy(schedule, place, own);
        own = place;
    }
    int64_t *lengths = coll_allocate(schedule, schedule->size * sizeof *lengths);
    for (int rank = 0; lengths && rank < schedule->size; rank++)
        lengths[rank] = coll_bytes(coll_block(all, rank));
    coll_cut cut = coll_cut_for(schedule, choice, total);
    gathering call = {.own = own,
                      .all = coll_keep_blocks(schedule, all, schedule->size),
                      .pieces = coll_cut_pieces(schedule, lengths, cut.bytes),
                      .algorithm = choice.algorithm,
                      .lanes = OPAL_MAX(cut.lanes / schedule->size, 1)};
    coll_hold(schedule, own.type);
    coll_segments(schedule, plan_segment, cut.window, &call, sizeof call);
    coll_copy(schedule, place, own);
}

static void plan_within(coll_schedule *schedule, coll_data own, const coll_blocks *all,
                        int64_t total)
{
    coll_facts facts = {.kind = COLL_ALLGATHER, .bytes = total / schedule->size};
    coll_choice choice = coll_choose(schedule, facts);
    if (choice.algorithm == COLL_DIRECT) {
        coll_exchange exchange = {.send = {{.layout = COLL_SAME, .base = own}, COLL_EVERYBODY},
                                  .recv = {*all, COLL_EVERYBODY},
                                  .sends_empty = true};
        coll_exchange_directly(schedule, &exchange);
        coll_copy(schedule, coll_block(all, schedule->rank), own);
    } else if (choice.algorithm == COLL_TREE) {
        plan_tree(schedule, own, all);
    } else {
        plan_pipeline(schedule, own, all, choice, total);
    }
}

/* Rank 0 of each group collects the other group's blocks for its own. */
static void plan_across(coll_schedule *schedule, coll_data own, const coll_blocks *all,
                        int64_t total)
{
    int count = schedule->across.comm->peer_count;
    bool is_row = all->layout == COLL_EQUAL;
    coll_data row =
        is_row ? coll_row_of(all->base, count).whole : coll_scratch_bytes(schedule, total);
    coll_send_across(schedule, own, 0);
    /* All at once, or each leader could wait for a send in a later round of the other. */
    for (int64_t rank = 0, offset = 0; schedule->rank == 0 && rank < count; rank++) {
        coll_data block = coll_block(all, (int)rank);
        coll_recv_across(schedule, is_row ? block : coll_slice(row, offset, coll_bytes(block)),
                         (int)rank);
        offset += coll_bytes(block);
    }
    coll_wait(schedule);
    coll_plan_bcast(schedule, row, 0);
    for (int64_t rank = 0, offset = 0; !is_row && rank < count; rank++) {
        coll_data block = coll_block(all, (int)rank);
        coll_copy(schedule, block, coll_slice(row, offset, coll_bytes(block)));
        offset += coll_bytes(block);
    }
}

static int64_t total_bytes(const coll_blocks *all, int size)
{
    if (all->layout == COLL_EQUAL)
        return coll_bytes(all->base) * size;
    int64_t total = 0;
    for (int rank = 0; rank < size; rank++)
        total += coll_bytes(coll_block(all, rank));
    return total;
}

/* Checks, and turns MPI_IN_PLACE into our block. */
static int check(coll_data *own, const coll_blocks *all, const ompi_comm *comm)
{
    int error = coll_check_blocks(all, comm->peer_count, &coll_recv_names);
    if (error)
        return error;
    if (coll_in_place(comm, own->buffer)) {
        *own = coll_block(all, comm->rank);
        return MPI_SUCCESS;
    }
    error = coll_check_data(*own, &coll_send_names);
    return error || comm->remote ? error : coll_check_apart(*own, coll_block(all, comm->rank));
}

static int launch(coll_data own, const coll_blocks *all, ompi_comm *comm, ompi_form form)
{
    bool in_place = coll_in_place(comm, own.buffer);
    int error = check(&own, all, comm);
    if (error)
        return error;
    int64_t total = total_bytes(all, comm->peer_count);
    if (!coll_bytes(own) && !comm->remote && !total)
        return coll_launch_empty(comm, form);
    coll_residence residence = {0};
    if ((coll_may_reside(comm, coll_bytes(own)) || coll_is_offered(comm, form)) &&
        all->layout == COLL_EQUAL && coll_bytes(own) == coll_bytes(all->base)) {
        coll_offer offer = {OPAL_COLL_ALLGATHER, own, coll_row_of(all->base, comm->size).whole,
                            .bytes = coll_bytes(own)};
        if (coll_offer_call(comm, &offer, form, &residence, &error))
            return error;
    }

    coll_room room;
    coll_schedule *schedule = coll_begin(&room, comm, COLL_ALLGATHER, NULL, form);
    schedule->residence = residence;
    if (!in_place)
        own = coll_input(schedule, own);
    if (comm->remote)
        plan_across(schedule, own, all, total);
    else
        plan_within(schedule, own, all, total);
    return coll_launch(schedule);
}

int ompi_allgather(const void *sendbuf, int64_t sendcount, ompi_datatype *sendtype, void *recvbuf,
                   int64_t recvcount, ompi_datatype *recvtype, ompi_comm *comm, ompi_form form)
{
    return launch((coll_data){sendbuf, sendcount, sendtype},
                  COLL_EQUAL_BLOCKS(recvbuf, recvcount, recvtype), comm, form);
}

int ompi_allgatherv(const void *sendbuf, int64_t sendcount, ompi_datatype *sendtype, void *recvbuf,
                    ompi_numbers recvcounts, ompi_numbers displs, ompi_datatype *recvtype,
                    ompi_comm *comm, ompi_form form)
{
    return launch((coll_data){sendbuf, sendcount, sendtype},
                  COLL_VARIED_BLOCKS(recvbuf, recvcounts, displs, recvtype), comm, form);
}
