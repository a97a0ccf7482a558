/* Functions and source lines, from elfutils' libdw. mpirun uses this too. One thread at a time. */
#ifndef OMPI_DIAGNOSE_SYMBOLS_H
#define OMPI_DIAGNOSE_SYMBOLS_H

#include "ompi/diagnose/site.h"

/* Loads libdw if the host has it; until then nothing is found. It calls the dynamic loader, so the
 * caller must not hold the lock. C++ names are demangled if the process has a C++ library. */
void ompi_symbols_load(void);

typedef struct ompi_frame {
    char function[160], file[100]; /* each may be empty */
    int line;                      /* or 0 */
} ompi_frame;

/* Stores the function at a site, and then those into which it was inlined. Returns how many, which
 * is at least 1. The site's file is a string. */
int ompi_symbols_find(const ompi_site *site, ompi_frame *frames, int room);

/* The static variable at a site: its name or NULL, and how many of its bytes start there. */
const char *ompi_symbols_variable(const ompi_site *site, uint64_t *bytes_left);

#endif
