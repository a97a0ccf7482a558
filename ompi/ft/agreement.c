/* Consensus, given a failure detector that is never wrong.
 *
 * The coordinator is the first member that is not known to be dead. Each member sends it a ballot.
 * It merges those of all live members into a proposal and sends that out. Each member sends it
 * back, and once all live members have, the coordinator commits.
 *
 * A member repeats its last message to each new coordinator, which adopts any proposal that it
 * receives, and packets from dead members are ignored. So all live members hold one proposal before
 * any decides, and it never changes afterwards. A member that has decided therefore keeps nothing:
 * it answers a proposal for an agreement that it no longer has with a commit. */
#include "ompi/ft/agreement.h"

#include <stdlib.h>
#include <string.h>

#include "ompi/core/session.h"

enum { MOST_MEMBERS = 8 * (OPAL_PACKET_MIN - sizeof(ft_header) - sizeof(ft_value)) };

/* How far a member has come, as far as it has told us. */
typedef enum stage { SILENT, VOTED, HOLDS_PROPOSAL } stage;

typedef struct agreement {
    opal_list link;
    ompi_comm *comm;
    uint32_t number;
    int members, own;
    uint8_t *stages; /* of each member, us included */
    ft_value *value; /* the ballots so far, and then the proposal */

    int told;    /* the coordinator that knows our stage, or -1 */
    int awaited; /* as the coordinator: all before this one are dead or at our stage */
    ft_decided *decided;
    void *state;
} agreement;

/* A ballot that arrived before we started its agreement. */
typedef struct unexpected_ballot {
    opal_list link;
    opal_peer *from; /* a reference */
    size_t bytes;
    ft_header packet[];
} unexpected_ballot;

static opal_list agreements = OPAL_LIST_INIT(agreements);
static opal_list unexpected_ballots = OPAL_LIST_INIT(unexpected_ballots);

static size_t value_bytes(int members)
{
    return sizeof(ft_value) + (members + 7) / 8;
}

static bool is_alive(const agreement *a, int member)
{
    return member == a->own || !ft_member_has_failed(a->comm, member);
}

static void tell(const agreement *a, int member, ft_subject subject)
{
    if (member == a->own || !is_alive(a, member))
        return;
    ft_header header = {.type = OMPI_PACKET_FT,
                        .subject = subject,
                        .number = a->number,
                        .context = a->comm->context};
    ompi_packet_send(ft_member(a->comm, member), &header, sizeof header, a->value,
                     subject == FT_COMMIT ? 0 : value_bytes(a->members));
}

static void add_known_deaths(agreement *a)
{
    for (int member = 0; member < a->members; member++)
        if (!is_alive(a, member))
            a->value->dead[member / 8] |= 1 << member % 8;
}

static void discard(agreement *a)
{
    free(a->stages);
    free(a->value);
    free(a);
}

/* Members that have sent us the proposal wait for our commit, except the one that committed it. */
static void decide(agreement *a, int committer)
{
    opal_list_remove(&a->link);
    for (int member = 0; member < a->members; member++) {
        if (member != a->own && ft_is_dead(a->value, member))
            opal_peer_fail(ft_member(a->comm, member));
        if (a->stages[member] == HOLDS_PROPOSAL && member != committer)
            tell(a, member, FT_COMMIT);
    }
    a->decided(a->state, a->value);
    discard(a);
}

static void hold_proposal(agreement *a)
{
    a->stages[a->own] = HOLDS_PROPOSAL;
    a->told = -1;
    a->awaited = 0;
}

static bool all_have_caught_up(agreement *a)
{
    while (a->awaited < a->members &&
           (a->stages[a->awaited] >= a->stages[a->own] || !is_alive(a, a->awaited)))
        a->awaited++;
    return a->awaited == a->members;
}

static void coordinate(agreement *a)
{
    if (a->stages[a->own] == VOTED) {
        if (!all_have_caught_up(a))
            return;
        add_known_deaths(a);
        hold_proposal(a);
    }
    if (a->told != a->own) {
        a->told = a->own;
        for (int member = 0; member < a->members; member++)
            tell(a, member, FT_PROPOSAL);
    }
    if (all_have_caught_up(a))
        decide(a, a->own);
}

/* Takes the next step that the known stages and failures allow. This may free the agreement. */
static void advance(agreement *a)
{
    int coordinator = 0;
    while (!is_alive(a, coordinator))
        coordinator++;
    if (coordinator == a->own) {
        coordinate(a);
    } else if (a->told != coordinator) {
        a->told = coordinator;
        tell(a, coordinator, a->stages[a->own] == VOTED ? FT_BALLOT : FT_PROPOSAL);
    }
}

static void merge(ft_value *value, const ft_value *ballot, int members)
{
    value->flags[0] &= ballot->flags[0];
    value->flags[1] &= ballot->flags[1];
    value->acknowledged = OPAL_MIN(value->acknowledged, ballot->acknowledged);
    for (int i = 0; i < (members + 7) / 8; i++)
        value->dead[i] |= ballot->dead[i];
}

/* Takes in a ballot or a proposal. Returns false if it is malformed. */
static bool take_value(agreement *a, const opal_peer *from, const ft_header *header, size_t bytes)
{
    int member = ft_member_index(a->comm, from);
    if (member < 0 || member == a->own || bytes != sizeof *header + value_bytes(a->members))
        return false;
    const ft_value *value = (const ft_value *)(header + 1);
    a->stages[member] = header->subject == FT_BALLOT ? VOTED : HOLDS_PROPOSAL;
    if (a->stages[a->own] == HOLDS_PROPOSAL)
        return true;
    if (header->subject == FT_BALLOT) {
        merge(a->value, value, a->members);
    } else {
        memcpy(a->value, value, value_bytes(a->members));
        hold_proposal(a);
    }
    return true;
}

static bool concerns(const ft_header *header, const agreement *a)
{
    return header->context == a->comm->context && header->number == a->number;
}

static agreement *find(const ft_header *header)
{
    OPAL_LIST_EACH (a, &agreements, agreement, link)
        if (concerns(header, a))
            return a;
    return NULL;
}

static void drop_ballot(unexpected_ballot *ballot)
{
    opal_list_remove(&ballot->link);
    opal_peer_release(ballot->from);
    free(ballot);
}

static void drop_unexpected_ballots(void)
{
    OPAL_LIST_EACH (ballot, &unexpected_ballots, unexpected_ballot, link)
        drop_ballot(ballot);
}

static void keep_ballot(opal_peer *from, const ft_header *header, size_t bytes)
{
    unexpected_ballot *ballot = opal_alloc(1, sizeof *ballot + bytes);
    ballot->from = opal_peer_retain(from);
    ballot->bytes = bytes;
    memcpy(ballot->packet, header, bytes);
    opal_list_append(&unexpected_ballots, &ballot->link);
    ompi_runtime_at_close(drop_unexpected_ballots);
}

bool ft_agreement_receive(opal_peer *from, const ft_header *header, size_t bytes)
{
    if (header->subject > FT_COMMIT)
        return false;
    if (from->failed)
        return true;
    agreement *a = find(header);
    if (!a) {
        ft_header commit = *header;
        commit.subject = FT_COMMIT;
        if (header->subject == FT_BALLOT)
            keep_ballot(from, header, bytes);
        else if (header->subject == FT_PROPOSAL)
            ompi_packet_send(from, &commit, sizeof commit, NULL, 0);
        return true;
    }
    if (header->subject == FT_COMMIT) {
        if (a->stages[a->own] != HOLDS_PROPOSAL)
            return false;
        decide(a, ft_member_index(a->comm, from));
        return true;
    }
    if (!take_value(a, from, header, bytes))
        return false;
    advance(a);
    return true;
}

void ft_agreement_on_failure(void)
{
    OPAL_LIST_EACH (a, &agreements, agreement, link)
        advance(a);
}

int ft_agreement_check(const ompi_comm *comm)
{
    if (ft_member_count(comm) <= MOST_MEMBERS)
        return MPI_SUCCESS;
    return ompi_error(MPI_ERR_UNSUPPORTED_OPERATION,
                      "the communicator has %d members, and at most %d can agree",
                      ft_member_count(comm), MOST_MEMBERS);
}

void ft_agreement_start(ompi_comm *comm, int flag, ft_decided *decided, void *state)
{
    ft_state *known = ft_state_of(comm);
    int members = ft_member_count(comm);
    agreement *a = opal_alloc(1, sizeof *a);
    *a = (agreement){.comm = comm,
                     .number = known->agreements++,
                     .members = members,
                     .own = ft_own_member(comm),
                     .stages = opal_alloc(members, sizeof *a->stages),
                     .value = opal_alloc(1, value_bytes(members)),
                     .told = -1,
                     .decided = decided,
                     .state = state};
    *a->value = (ft_value){
        .context = ompi_context_random(), .flags = {-1, -1}, .acknowledged = known->acknowledged};
    a->value->flags[ft_first_member(comm, comm->group) > 0] = flag;
    add_known_deaths(a);
    a->stages[a->own] = VOTED;
    opal_list_append(&agreements, &a->link);

    OPAL_LIST_EACH (ballot, &unexpected_ballots, unexpected_ballot, link) {
        if (!concerns(ballot->packet, a))
            continue;
        if (!take_value(a, ballot->from, ballot->packet, ballot->bytes))
            opal_peer_fail(ballot->from);
        drop_ballot(ballot);
    }
    advance(a);
}
