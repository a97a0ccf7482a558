/* Explains a process that holds libraries built for different MPI ABIs.
 *
 * That alone is no fault: libraries that are loaded apart and share no handle work, and so does one
 * whose MPI calls are never reached. So these are for when something has gone wrong, or must. Any
 * thread may call, with or without the lock, unless it says otherwise. */
#ifndef OMPI_BINDINGS_DROPIN_MIXING_H
#define OMPI_BINDINGS_DROPIN_MIXING_H

#include "opal/util/base.h"

/* Lines that name the libraries of each ABI and the cure, to be freed; or NULL if there is one ABI.
 */
char *ompi_describe_mixed_abis(void);

/* For a handle that names no object. Ends the job if several ABIs have callers, since the handle
 * may be another ABI's, and an error code would mean nothing to such a caller either. */
void ompi_stop_if_abis_are_mixed(const char *noun);

/* Takes the function that the loader gives libmpi_abi for the name PMPI_Init. Ends the job if that
 * is another MPI's, which would then get the calls that are meant for us. Not with the lock. */
OPAL_API void sonde_stop_if_interposed(void (*init)(void));

#endif
