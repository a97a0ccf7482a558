/* Broadcast. */
#include "ompi/coll/algorithms.h"
#include "ompi/coll/coll.h"
#include "ompi/coll/device.h"
#include "ompi/coll/input.h"
#include "ompi/coll/reuse.h"

void coll_bcast_by_tree(coll_schedule *schedule, coll_data data, int root)
{
    coll_place place = coll_place_of(schedule->hierarchy, root);
    coll_team host = coll_on_host(schedule), hosts = coll_among_hosts(schedule, place.lane);
    int head = coll_lane_position(schedule->hierarchy, place.lane);
    if (hosts.size > 1 && host.self == head)
        coll_tree_bcast(schedule, &hosts, coll_trunk(&hosts, place.host), data);
    coll_tree_bcast(schedule, &host, coll_trunk(&host, head), data);
}

static void follow_links(coll_schedule *segment, const coll_team *hosts, coll_links links,
                         coll_data data)
{
    if (links.parent >= 0) {
        coll_recv(segment, data, coll_member_rank(hosts, links.parent));
        coll_wait(segment);
    }
    for (int i = 0; i < links.child_count; i++)
        coll_send(segment, data, coll_member_rank(hosts, links.children[i]));
}

/* On the root's host, the rank that has the lane gets the segment like any other and sends it on.
 * On the other hosts it is the first to have it. */
void coll_bcast_segment(coll_schedule *segment, coll_data data, int64_t offset, int64_t bytes,
                        int root, coll_path path)
{
    const coll_hierarchy *hierarchy = segment->hierarchy;
    coll_data piece = segment->rank == root ? coll_piece_to_send(segment, data, offset, bytes)
                                            : coll_piece_to_recv(segment, data, offset, bytes);
    coll_place place = coll_place_of(hierarchy, root);
    coll_team host = coll_on_host(segment), hosts = coll_among_hosts(segment, path.lane);
    int carrier = coll_lane_position(hierarchy, path.lane);
    if (hosts.self == place.host)
        coll_tree_bcast(segment, &host,
                        coll_trunk(&host, coll_lane_position(hierarchy, place.lane)), piece);
    if (host.self == carrier)
        follow_links(segment, &hosts, coll_find_links(&hosts, place.host, path.shape), piece);
    if (hosts.self != place.host)
        coll_tree_bcast(segment, &host, coll_trunk(&host, carrier), piece);
    if (segment->rank != root)
        coll_store_piece(segment, data, offset, piece);
}

typedef struct broadcast {
    coll_data data;
    int root;
    coll_algorithm algorithm;
    coll_cut cut;
} broadcast;

static bool plan_segment(coll_schedule *segment, void *state, int64_t index)
{
    const broadcast *call = state;
    int64_t offset = index * call->cut.bytes;
    int64_t bytes = OPAL_MIN(call->cut.bytes, coll_bytes(call->data) - offset);
    if (bytes > 0)
        coll_bcast_segment(segment, call->data, offset, bytes, call->root,
                           coll_path_of(call->algorithm, 0, call->cut.lanes, index));
    return bytes > 0;
}

void coll_plan_bcast(coll_schedule *schedule, coll_data data, int root)
{
    int64_t bytes = coll_bytes(data);
    coll_choice choice = coll_choose(schedule, (coll_facts){.kind = COLL_BCAST, .bytes = bytes});
    if (choice.algorithm == COLL_TREE || !bytes || schedule->size == 1) {
        coll_bcast_by_tree(schedule, data, root);
    } else {
        coll_cut cut = coll_cut_for(schedule, choice, bytes);
        broadcast call = {data, root, choice.algorithm, cut};
        coll_hold(schedule, data.type);
        coll_segments(schedule, plan_segment, cut.window, &call, sizeof call);
    }
    coll_wait(schedule);
}

int ompi_bcast(void *buffer, int64_t count, ompi_datatype *datatype, int root, ompi_comm *comm,
               ompi_form form)
{
    static const coll_names names = {"buffer", "count", "datatype"};
    coll_data data = {buffer, count, datatype};
    int error = coll_check_root(comm, root);
    if (!error && root != MPI_PROC_NULL)
        error = coll_check_data(data, &names);
    if (error)
        return error;
    if (root == MPI_PROC_NULL || !coll_bytes(data))
        return coll_launch_empty(comm, form);
    coll_residence residence = {0};
    if (coll_may_reside(comm, coll_bytes(data)) || coll_is_offered(comm, form)) {
        coll_offer offer = {OPAL_COLL_BCAST, .recv = data, .bytes = coll_bytes(data), .root = root};
        if (coll_offer_call(comm, &offer, form, &residence, &error))
            return error;
    }

    coll_room room;
    coll_schedule *schedule;
    coll_arguments call = {comm, COLL_BCAST, root, data};
    if (coll_begin_again(&room, &call, form, &schedule))
        return coll_launch(schedule);
    schedule->residence = residence;
    if (coll_is_root(comm, root))
        data = coll_input(schedule, data);
    if (!comm->remote) {
        coll_plan_bcast(schedule, data, root);
    } else if (root == MPI_ROOT) {
        coll_send_across(schedule, data, 0);
    } else {
        if (comm->rank == 0)
            coll_recv_across(schedule, data, root);
        coll_wait(schedule);
        coll_plan_bcast(schedule, data, 0);
    }
    return coll_launch(schedule);
}
