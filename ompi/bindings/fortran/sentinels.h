/* Fortran's sentinels, such as MPI_IN_PLACE, which are known by their addresses.
 *
 * Each is in a common block. So every Fortran program and library may define it, under the symbol
 * that its compiler's options give. Each ABI's C library defines all those symbols too, and adds a
 * table of the definitions that the loader chose for it. ompi/bindings/sentinels.py writes both.
 *
 * Any thread may call, without the lock. */
#ifndef OMPI_BINDINGS_FORTRAN_SENTINELS_H
#define OMPI_BINDINGS_FORTRAN_SENTINELS_H

#include <stdatomic.h>

#include "opal/util/base.h"

typedef enum sonde_sentinel {
    SENTINEL_NONE,
    SENTINEL_BOTTOM,
    SENTINEL_IN_PLACE,
    SENTINEL_BUFFER_AUTOMATIC,
    SENTINEL_STATUS_IGNORE,
    SENTINEL_STATUSES_IGNORE = SENTINEL_STATUS_IGNORE, /* programs mix the two up */
    SENTINEL_ERRCODES_IGNORE,
    SENTINEL_UNWEIGHTED,
    SENTINEL_WEIGHTS_EMPTY,
    SENTINEL_ARGV_NULL,
    SENTINEL_ARGVS_NULL = SENTINEL_ARGV_NULL,
} sonde_sentinel;

typedef struct sonde_sentinel_symbol {
    const char *block, *name;
    char *address; /* of the definition that the loader chose */
    char *storage; /* the C library's own, which all symbols of a block share */
    struct {
        sonde_sentinel sentinel;
        int offset;
    } members[3];
} sonde_sentinel_symbol;

typedef struct sonde_sentinel_table {
    const char *abi;
    const sonde_sentinel_symbol *symbols;
    size_t count;
    const struct sonde_sentinel_table *next;
} sonde_sentinel_table;

/* For a constructor of this priority, in a library that is never unloaded. */
#define SONDE_SENTINELS_PRIORITY 101
OPAL_API void sonde_sentinels_add(sonde_sentinel_table *table);

/* Where a block is for the program, whichever symbol it uses. */
OPAL_API void *sonde_sentinel_block(const char *block);

/* The sentinels by address, in a hash table that is at most a quarter full and probed linearly. */
enum { SONDE_SENTINEL_SLOTS = 1024 };

typedef struct sonde_sentinel_slot {
    const void *_Atomic address; /* or NULL */
    sonde_sentinel sentinel;
} sonde_sentinel_slot;

OPAL_API extern sonde_sentinel_slot sonde_sentinel_slots[SONDE_SENTINEL_SLOTS];

static inline size_t sonde_sentinel_hash(const void *address)
{
    return (uintptr_t)address / sizeof(int) % SONDE_SENTINEL_SLOTS;
}

static inline sonde_sentinel sonde_sentinel_at(const void *address)
{
    for (size_t i = sonde_sentinel_hash(address);; i = (i + 1) % SONDE_SENTINEL_SLOTS) {
        /* Relaxed, since the loader orders a table's constructor before the code that uses it. */
        const void *found =
            atomic_load_explicit(&sonde_sentinel_slots[i].address, memory_order_relaxed);
        if (!found)
            return SENTINEL_NONE;
        if (found == address)
            return sonde_sentinel_slots[i].sentinel;
    }
}

#endif
