/* The syntax of parameter files. */
#ifndef OPAL_PARAM_FILE_H
#define OPAL_PARAM_FILE_H

#include "opal/util/base.h"

enum { OPAL_PARAM_FILE_MAX = OPAL_MIB };

/* A line that is neither blank nor a comment. It has a name and a value, or a fault. */
typedef struct opal_param_line {
    int number;
    const char *name; /* in lower case */
    const char *value;
    const char *fault;
} opal_param_line;

/* Visits the lines of a file's bytes, which may be anything. The texts last for the visit. */
void opal_param_file_parse(const void *data, size_t bytes,
                           void (*visit)(const opal_param_line *line, void *context),
                           void *context);

/* Strips the spaces and quotes from around a value that came from a variable, in place. */
char *opal_param_unwrap(char *value);

#endif
