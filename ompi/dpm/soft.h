/* The info key "soft" of a spawn. */
#ifndef OMPI_DPM_SOFT_H
#define OMPI_DPM_SOFT_H

#include <stdbool.h>

/* Reads a list of counts, such as "1,4:16:2". Stores the largest from 0 to `most`, or -1 if it has
 * none. Returns false if the list is malformed. */
bool ompi_soft_largest(const char *list, int most, int *largest);

#endif
