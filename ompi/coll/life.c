/* What collectives do when a communicator ends, and when the runtime opens and closes. */
#include "ompi/coll/coll.h"
#include "ompi/coll/device.h"
#include "ompi/coll/mailbox.h"
#include "ompi/coll/memory.h"
#include "ompi/coll/offload.h"
#include "ompi/coll/reuse.h"
#include "ompi/core/failure.h"

void ompi_coll_forget(ompi_comm *comm)
{
    if (comm->revoked || (opal_peer_failures && ft_state_of(comm)->failed_count))
        coll_pool_recall(comm);
    coll_offload_forget(comm);
    coll_device_forget(comm);
    if (comm->group->hierarchy)
        coll_drop_kept(comm);
}

opal_verdict ompi_coll_open(void)
{
    return coll_offload_open();
}

void ompi_coll_close(void)
{
    coll_device_teams_close();
    coll_offload_close();
    coll_drop_kept(NULL);
    coll_memory_trim();
}
