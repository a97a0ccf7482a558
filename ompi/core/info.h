/* Info objects: ordered lists of keys and values. Each function takes NULL as an empty list, except
 * where it changes the list. Callers hold the lock. */
#ifndef OMPI_CORE_INFO_H
#define OMPI_CORE_INFO_H

#include "ompi/core/object.h"

/* Both return a new reference. */
ompi_info *ompi_info_new(void);
ompi_info *ompi_info_copy(const ompi_info *info);

void ompi_info_put(ompi_info *info, const char *key, const char *value);

/* The value, valid until the list changes, or NULL. */
const char *ompi_info_value(const ompi_info *info, const char *key);

/* The keys in order, then NULL. */
const char *ompi_info_key(ompi_info *info, int index);

/* A hint's value, or the fallback if it is missing or malformed. */
bool ompi_info_bool(const ompi_info *info, const char *key, bool fallback);
int64_t ompi_info_integer(const ompi_info *info, const char *key, int64_t fallback);

/* Puts a number, in decimal. */
void ompi_info_put_integer(ompi_info *info, const char *key, int64_t value);

/* Hands a text to the user as MPI_Info_get_string does: stores what fits in *length bytes, with a
 * terminator, and then the size of the whole in *length. `buffer` may be NULL. */
void ompi_text_out(char *buffer, int *length, const char *text);

/* Fills MPI_INFO_ENV. Without `argv`, it asks the kernel for the command line. */
void ompi_info_describe_launch(int argc, char *argv[]);

/* The hints that a kind of object understands; a NULL key ends an array. */
typedef struct ompi_hint {
    const char *key;
    const char *fallback; /* NULL: absent unless the user sets it */
} ompi_hint;

/* Copies the known hints from `given` into `hints`, and adds the defaults that are missing. */
void ompi_info_apply(ompi_info *hints, const ompi_info *given, const ompi_hint *known);

#endif
