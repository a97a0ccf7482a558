/* Makes a program that is about to start load Sonde, whichever MPI it was built with. */
#ifndef OMPI_BINDINGS_DROPIN_REDIRECT_H
#define OMPI_BINDINGS_DROPIN_REDIRECT_H

#include "opal/util/base.h"

/* Takes the program's path, or NULL if that is not known, and the LD_AUDIT that it would inherit,
 * or NULL. Returns "LD_AUDIT=..." for the caller to set and free, a bare "LD_AUDIT" to unset, or
 * NULL to leave the variable alone. The parameters must have been read. */
OPAL_API char *sonde_redirect_setting(const char *program, const char *inherited);

#endif
