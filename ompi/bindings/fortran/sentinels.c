/* Recognises Fortran's sentinels, and makes libraries that are loaded later share them. */
#include "ompi/bindings/fortran/sentinels.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "opal/util/message.h"
#include "opal/util/paths.h"

sonde_sentinel_slot sonde_sentinel_slots[SONDE_SENTINEL_SLOTS];

/* The loader runs one constructor at a time, so there is one writer. */
static const sonde_sentinel_table *_Atomic tables;

static bool is_in_global_scope(const sonde_sentinel_table *table)
{
    void *program = dlopen(NULL, RTLD_LAZY);
    size_t found = 0;
    while (found < table->count && dlsym(program, table->symbols[found].name))
        found++;
    dlclose(program);
    return found == table->count;
}

/* When MPI came in through RTLD_LOCAL, the next Fortran library would see no common blocks but its
 * own. So a small library joins the global scope, whose symbols are indirect functions that resolve
 * to the blocks in use. Making the MPI library global instead would expose all its symbols, and not
 * the blocks of the Fortran library that loaded it. */
static void forward_globally(const sonde_sentinel_table *table)
{
    char *path = opal_format("%s/sentinels_%s.so", opal_path(OPAL_PLUGINDIR), table->abi);
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    const sonde_sentinel_symbol **forwarded = library ? dlsym(library, "sonde_forwarded") : NULL;
    if (forwarded)
        *forwarded = table->symbols;
    if (!forwarded || !dlopen(path, RTLD_NOW | RTLD_GLOBAL))
        opal_fatal("cannot load a part of its installation: %s. Install Sonde again.", dlerror());
    free(path);
}

static void insert(const void *address, sonde_sentinel sentinel)
{
    if (sonde_sentinel_at(address))
        return;
    size_t i = sonde_sentinel_hash(address);
    while (sonde_sentinel_slots[i].address)
        i = (i + 1) % SONDE_SENTINEL_SLOTS;
    sonde_sentinel_slots[i].sentinel = sentinel;
    sonde_sentinel_slots[i].address = address;
}

void sonde_sentinels_add(sonde_sentinel_table *table)
{
    for (size_t i = 0; i < table->count; i++) {
        const sonde_sentinel_symbol *symbol = &table->symbols[i];
        for (size_t m = 0; m < OPAL_LENGTH(symbol->members) && symbol->members[m].sentinel; m++) {
            insert(symbol->address + symbol->members[m].offset, symbol->members[m].sentinel);
            /* A library that was loaded with RTLD_DEEPBIND uses the storage regardless. */
            insert(symbol->storage + symbol->members[m].offset, symbol->members[m].sentinel);
        }
    }
    table->next = tables;
    tables = table;
    if (!is_in_global_scope(table))
        forward_globally(table);
}

void *sonde_sentinel_block(const char *block)
{
    void *storage = NULL;
    for (const sonde_sentinel_table *table = tables; table; table = table->next) {
        for (size_t i = 0; i < table->count; i++) {
            const sonde_sentinel_symbol *symbol = &table->symbols[i];
            if (strcmp(symbol->block, block) != 0)
                continue;
            if (symbol->address != symbol->storage)
                return symbol->address;
            storage = symbol->storage;
        }
    }
    return storage;
}
