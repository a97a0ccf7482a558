/* A growing array of texts, fit to be a command line or an environment. A zeroed one is empty. */
#ifndef OMPI_TOOLS_MPIRUN_TEXTS_H
#define OMPI_TOOLS_MPIRUN_TEXTS_H

#include "opal/util/base.h"

typedef struct texts {
    char **items; /* owned, and followed by NULL; itself NULL until something is added */
    size_t count;
} texts;

/* Takes over the text. */
void texts_add(texts *list, char *text);

void texts_add_copies(texts *list, char *const *items);

/* Adds the parts of `text` that lie between separators, leaving out empty ones. */
void texts_split(texts *list, const char *text, const char *separators);

/* Frees all but the first `count`. */
void texts_truncate(texts *list, size_t count);
void texts_free(texts *list);

/* For lists of NAME=VALUE. Setting takes over the text; a setting with no "=" removes the name.
 * A name to get may be followed by "=" and anything. */
void texts_set(texts *list, char *setting);
const char *texts_get(const texts *list, const char *name);

#endif
