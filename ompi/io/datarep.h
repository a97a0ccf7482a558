/* Data representations: how the items in a user's buffer become bytes in a file. */
#ifndef OMPI_IO_DATAREP_H
#define OMPI_IO_DATAREP_H

#include "ompi/datatype/datatype.h"

typedef enum ompi_datarep_kind {
    OMPI_DATAREP_NATIVE,
    OMPI_DATAREP_EXTERNAL32,
    OMPI_DATAREP_USER,
} ompi_datarep_kind;

/* It never changes, and lasts until the last session ends. */
typedef struct ompi_datarep {
    char name[MPI_MAX_DATAREP_STRING];
    ompi_datarep_kind kind;
    struct ompi_datarep *next;

    /* A user's functions. */
    ompi_callback *read, *write;
    bool large; /* those two take an MPI_Count */
    MPI_Datarep_extent_function *extent;
    void *state;
} ompi_datarep;

/* A user's buffer, and what it becomes in a representation. */
typedef struct ompi_io_data {
    void *buffer;
    ompi_datatype *type;
    const ompi_datarep *datarep;
    int64_t item_bytes, bytes; /* encoded, of one item and of all */
} ompi_io_data;

/* These need the lock, and give it up to call a user's function. */

/* NULL if there is none of that name. */
const ompi_datarep *ompi_datarep_find(const char *name);

/* Stores a new reference to the type as a file holds it. */
int ompi_datarep_layout(const ompi_datarep *datarep, ompi_datatype *type, ompi_datatype **layout);

/* The result borrows the type. */
int ompi_io_data_init(ompi_io_data *data, const ompi_datarep *datarep, void *buffer, int64_t count,
                      ompi_datatype *type);

/* These do not need the lock. With a user-defined representation, it must not be held. They return
 * an error class, and record no reason. */

/* The buffer, if it already is its encoded form in host memory; otherwise NULL. */
char *ompi_io_data_plain(const ompi_io_data *data);

/* Convert the encoded bytes [offset, offset + bytes), which are whole items unless the
 * representation is native. Decoding may end anywhere, and adds what it stores to `*stored`. */
int ompi_io_encode(const ompi_io_data *data, int64_t offset, int64_t bytes, void *encoded);
int ompi_io_decode(const ompi_io_data *data, int64_t offset, int64_t bytes, void *encoded,
                   int64_t *stored);

/* How many of the buffer's bytes are complete in this many encoded ones. */
int64_t ompi_io_data_covered(const ompi_io_data *data, int64_t bytes);

#endif
