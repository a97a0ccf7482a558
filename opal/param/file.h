/* The syntax of parameter files. */
#ifndef OPAL_PARAM_FILE_H
#define OPAL_PARAM_FILE_H

#include "opal/util/text_file.h"

/* A line that is neither blank nor a comment. It has a name and a value, or a fault. */
typedef struct opal_param_line {
    const char *name; /* in lower case */
    const char *value;
    const char *fault;
} opal_param_line;

/* Takes the next such line, if there is one. Its strings point into the file's text. */
bool opal_param_file_next(opal_text_file *file, opal_param_line *line);

/* The same for one line of the file, made plain already. Returns false for a blank or a comment. */
OPAL_API bool opal_param_file_parse(const opal_text_file *file, char *text, opal_param_line *line);

/* Strips the spaces and quotes from around a value that came from a variable, in place. */
char *opal_param_unwrap(char *value);

#endif
