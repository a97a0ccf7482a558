/* Writing JSON. */
#ifndef OPAL_UTIL_JSON_H
#define OPAL_UTIL_JSON_H

#include <stdio.h>

#include "opal/util/base.h"

/* Prints any bytes as a string, with U+FFFD for each one that is not UTF-8. Control characters,
 * and the ASCII characters in `as_codes`, are written as \uXXXX. */
OPAL_API void opal_json_print_string(FILE *out, const char *text, const char *as_codes);

#endif
