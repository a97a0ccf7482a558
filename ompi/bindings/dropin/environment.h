/* Which drop-in's ABI the libraries in a place use. Each returns OMPI_ABI_NONE if the place does
 * not tell. They are part of the audit library, and run under the loader's lock. */
#ifndef OMPI_BINDINGS_DROPIN_ENVIRONMENT_H
#define OMPI_BINDINGS_DROPIN_ENVIRONMENT_H

#include "ompi/bindings/dropin/linkage.h"

/* The ABI of the MPI that is installed in a folder of libraries. */
ompi_abi dropin_abi_installed_in(const char *folder);

/* The same for the first folder of a list such as LD_LIBRARY_PATH that has an MPI. */
ompi_abi dropin_abi_installed_along(const char *folders);

/* The ABI of the first extension module under FOLDER/pythonX.Y/site-packages that links an MPI. */
ompi_abi dropin_abi_of_python_packages(const char *folder);

/* The same for the packages of Debian's own Python. */
ompi_abi dropin_abi_of_system_python(void);

#endif
