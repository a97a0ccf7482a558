/* Places in the user's code. mpirun uses this too. What these return lasts until exit. */
#ifndef OMPI_DIAGNOSE_SITE_H
#define OMPI_DIAGNOSE_SITE_H

#include <stdio.h>

#include "opal/util/base.h"

typedef struct ompi_site {
    uint64_t address; /* relative to the file's load address */
    char file[248];   /* the program or library; empty if the place is unknown */
} ompi_site;

/* Where this thread called MPI, whichever front ends lie between. */
const ompi_site *ompi_site_here(void);

/* Such as " at ring.c:12", or without debug information " in main (ring+0x11a9)", or nothing. The
 * site may be unchecked bytes. The first call for each runs addr2line, if there is one. */
const char *ompi_site_text(const ompi_site *site);

#endif
