/* Revocation, which floods the communicator: each member that hears of it tells some others. */
#include "ompi/coll/coll.h"
#include "ompi/ft/state.h"
#include "ompi/p2p/p2p.h"

/* A member tells this many of the next live members, and then those at each power of two. */
enum { NEAR_MEMBERS = 16 };

/* The latest contexts that were revoked while we had no such communicator. Most have been freed,
 * which we cannot tell from those that we have yet to make. */
static uint64_t unknown[1024];
static size_t unknown_count;

static bool is_listed(uint64_t context)
{
    for (size_t i = 0; i < OPAL_MIN(unknown_count, OPAL_LENGTH(unknown)); i++)
        if (unknown[i] == context)
            return true;
    return false;
}

static void spread(const ompi_comm *comm)
{
    ft_header notice = {.type = OMPI_PACKET_FT, .subject = FT_REVOKE, .context = comm->context};
    int count = ft_member_count(comm), own = ft_own_member(comm), distance = 0;
    for (int step = 1; step < count; step++) {
        int member = (own + step) % count;
        if (ft_member_has_failed(comm, member))
            continue;
        distance++;
        if (distance <= NEAR_MEMBERS || (distance & (distance - 1)) == 0)
            ompi_packet_send(ft_member(comm, member), &notice, sizeof notice, NULL, 0);
    }
}

static void stop(ompi_comm *comm)
{
    comm->revoked = true;
    ompi_p2p_interrupt(comm);
    ompi_coll_interrupt();
}

int ompi_comm_revoke(ompi_comm *comm)
{
    if (comm->revoked)
        return MPI_SUCCESS;
    /* If the user has freed it, the operations that we end hold its last references. */
    ompi_retain(comm);
    ft_state_of(comm)->spreading = true;
    spread(comm);
    stop(comm);
    if (comm->local)
        stop(comm->local);
    ft_barrier_on_revocation(comm->context);
    ompi_release(comm);
    return MPI_SUCCESS;
}

int ompi_comm_is_revoked(ompi_comm *comm, int *flag)
{
    if (!comm->revoked)
        opal_poll(); /* a program may do nothing but ask */
    *flag = comm->revoked;
    return MPI_SUCCESS;
}

void ft_revoke_receive(const ft_header *header)
{
    ompi_comm *comm = ompi_comm_with_context(header->context);
    if (comm) {
        ompi_comm_revoke(comm);
    } else if (!is_listed(header->context)) {
        unknown[unknown_count++ % OPAL_LENGTH(unknown)] = header->context;
        ft_barrier_on_revocation(header->context); /* a window or a file may have outlived it */
    }
}

void ompi_ft_adopt(ompi_comm *comm)
{
    if (OPAL_UNLIKELY(unknown_count) && is_listed(comm->context))
        ompi_comm_revoke(comm);
}

static void spread_again(ompi_comm *comm, void *unused)
{
    if (comm->ft && comm->ft->spreading)
        spread(comm);
}

/* The member that died may not have passed a revocation on. */
void ft_revoke_on_failure(void)
{
    ompi_comm_visit(spread_again, NULL);
}
