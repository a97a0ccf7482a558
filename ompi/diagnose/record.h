/* The file in which a rank records its races. Private to ompi/diagnose; callers hold the lock.
 *
 * It has a header and then entries, in the host's byte order. It is written through a shared
 * mapping, so all entries survive even SIGKILL. An entry of kind 0, or a partial one, ends it.
 * Whatever fails here ends the job with a message. */
#ifndef OMPI_DIAGNOSE_RECORD_H
#define OMPI_DIAGNOSE_RECORD_H

#include "opal/util/base.h"

/* Any change to these, or to their meaning in replay.c, raises the version. */
enum { OMPI_RECORD_VERSION = 1 };

typedef enum ompi_entry_kind {
    OMPI_ENTRY_CALL = 1,  /* `value` is its outcome */
    OMPI_ENTRY_INDEX,     /* `value` is one that the call before it has completed */
    OMPI_ENTRY_MISSES,    /* `number` tests and probes in a row have found nothing */
    OMPI_ENTRY_MATCH,     /* receive `number` has matched the source `value`, with `tag` */
    OMPI_ENTRY_CANCELLED, /* receive `number` was cancelled */
    OMPI_ENTRY_END,       /* of the last session */
} ompi_entry_kind;

typedef struct ompi_entry {
    uint16_t kind;
    uint16_t function;  /* of a call: an index into replay.c's names */
    uint32_t arguments; /* a hash of those that say what it waits for */
    int32_t value, tag;
    uint64_t number;
} ompi_entry;

/* Starts this rank's file, and makes the folder if need be. */
void ompi_record_create(const char *folder);

/* Returns the stored entry, which may be changed until the next call of either of these. */
ompi_entry *ompi_record_append(ompi_entry entry);
void ompi_record_trim(void); /* gives up the room that was reserved; appending may go on */

/* This rank's entries, which last until exit. Their members are unchecked. */
const ompi_entry *ompi_record_read(const char *folder, size_t *count);

#endif
