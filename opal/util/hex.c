/* Converts between bytes and hexadecimal text. */
#include "opal/util/hex.h"

#include <stdlib.h>
#include <string.h>

static const char digits[] = "0123456789abcdef";

char *opal_hex_encode(const void *data, size_t bytes)
{
    const unsigned char *from = data;
    char *hex = opal_alloc(bytes + 1, 2);
    for (size_t i = 0; i < bytes; i++) {
        hex[2 * i] = digits[from[i] >> 4];
        hex[2 * i + 1] = digits[from[i] & 15];
    }
    return hex;
}

static int digit_value(char digit)
{
    return digit <= '9' ? digit - '0' : digit - 'a' + 10;
}

ssize_t opal_hex_decode(const char *hex, void *data, size_t room)
{
    if (!hex)
        return -1;
    size_t length = strspn(hex, digits);
    if (hex[length] || length % 2 || length / 2 > room)
        return -1;
    unsigned char *to = data;
    for (size_t i = 0; i < length / 2; i++)
        to[i] = (unsigned char)(digit_value(hex[2 * i]) * 16 + digit_value(hex[2 * i + 1]));
    return (ssize_t)(length / 2);
}

char *opal_hex_decode_text(const char *hex)
{
    size_t room = hex ? strlen(hex) / 2 : 0;
    char *text = opal_alloc(room + 1, 1);
    if (opal_hex_decode(hex, text, room) >= 0)
        return text;
    free(text);
    return NULL;
}
