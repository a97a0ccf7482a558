/* Memory that attributes and keys own. An attribute set in Fortran is an integer in such a cell, so
 * C gets a pointer to the integer, as the standard asks. */
#include "ompi/core/cell.h"

#include <stdlib.h>
#include <string.h>

#include "opal/progress/lock.h"
#include "opal/util/map.h"

typedef struct cell {
    int64_t references;
    int64_t contents[];
} cell;

static opal_map cells; /* by the address of their contents */

static cell *find(const void *value)
{
    return cells.count ? opal_map_get(&cells, (uintptr_t)value) : NULL;
}

static void free_if_unused(cell *found)
{
    if (found->references > 0)
        return;
    opal_map_remove(&cells, (uintptr_t)found->contents);
    free(found);
}

void ompi_cell_retain(const void *value)
{
    cell *found = find(value);
    if (found)
        found->references++;
}

void ompi_cell_release(const void *value)
{
    cell *found = find(value);
    if (found) {
        found->references--;
        free_if_unused(found);
    }
}

void *sonde_cell_new(const void *contents, size_t size)
{
    cell *fresh = opal_alloc(1, sizeof *fresh + size);
    memcpy(fresh->contents, contents, size);
    opal_lock();
    opal_map_put(&cells, (uintptr_t)fresh->contents, fresh);
    opal_unlock();
    return fresh->contents;
}

void sonde_cell_discard(void *contents)
{
    opal_lock();
    free_if_unused(find(contents));
    opal_unlock();
}

bool sonde_cell_read(const void *value, int64_t *integer)
{
    opal_lock();
    const cell *found = find(value);
    if (found)
        *integer = found->contents[0];
    opal_unlock();
    return found;
}
