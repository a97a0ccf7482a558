/* Bytes as lower-case hexadecimal digits. The caller frees the texts that these return. */
#ifndef OPAL_UTIL_HEX_H
#define OPAL_UTIL_HEX_H

#include <sys/types.h>

#include "opal/util/base.h"

OPAL_API char *opal_hex_encode(const void *data, size_t bytes);

/* These give -1 or NULL if `hex` is NULL, malformed or too long. The first counts the bytes. */
OPAL_API ssize_t opal_hex_decode(const char *hex, void *data, size_t room);
OPAL_API char *opal_hex_decode_text(const char *hex);

#endif
