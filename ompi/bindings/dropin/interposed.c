/* Part of libmpi_abi: as it loads, checks that no other MPI stands before it in the process. */
#pragma GCC visibility push(default)
#include <mpi.h>
#pragma GCC visibility pop

#include "ompi/bindings/dropin/mixing.h"

/* In a file apart from its definition, the address is the one that the loader finds first. */
__attribute__((constructor)) static void check_interposition(void)
{
    sonde_stop_if_interposed((void (*)(void))PMPI_Init);
}
