/* Memory that lives as long as the attributes and keys that hold it, for Fortran's values. */
#ifndef OMPI_CORE_CELL_H
#define OMPI_CORE_CELL_H

#include "opal/util/base.h"

/* For the Fortran libraries, which do not hold the lock. */

/* A cell is memory to pass as an attribute's value or a key's extra state. It is freed when the
 * last attribute or key that took it goes. */
OPAL_API void *sonde_cell_new(const void *contents, size_t size);

/* Frees a cell that nothing took. */
OPAL_API void sonde_cell_discard(void *cell);

/* If the value is a cell, stores its first integer. */
OPAL_API bool sonde_cell_read(const void *value, int64_t *integer);

/* For attributes and keys, under the lock. Both take any value, and do nothing unless it is a cell.
 */
void ompi_cell_retain(const void *value);
void ompi_cell_release(const void *value);

#endif
