/* What collectives let go of when a communicator or the runtime ends. */
#include "ompi/coll/coll.h"
#include "ompi/coll/mailbox.h"
#include "ompi/coll/memory.h"
#include "ompi/core/failure.h"

void ompi_coll_forget(ompi_comm *comm)
{
    if (comm->revoked || (opal_peer_failures && ft_state_of(comm)->failed_count))
        coll_pool_recall(comm);
}

void ompi_coll_close(void)
{
    coll_memory_trim();
}
