/* The name of a port: a prefix, and then in hexadecimal the port's bytes and a checksum, so that a
 * damaged name sends no call to an address that it never held. */
#include <string.h>

#include "ompi/dpm/port.h"
#include "opal/util/base.h"

_Static_assert(OMPI_PORT_NAME_BYTES <= 256, "other ABIs have no room for a longer name");

static const char digits[] = "0123456789abcdef";

static char *write_hex(char *next, const void *data, size_t count)
{
    for (const unsigned char *byte = data; count > 0; count--, byte++) {
        *next++ = digits[*byte / 16];
        *next++ = digits[*byte % 16];
    }
    return next;
}

void ompi_port_write_name(const ompi_port *port, char name[OMPI_PORT_NAME_BYTES])
{
    uint64_t checksum = opal_hash(1, port, sizeof *port);
    char *next = write_hex(stpcpy(name, OMPI_PORT_PREFIX), port, sizeof *port);
    *write_hex(next, &checksum, OMPI_PORT_CHECK_BYTES) = '\0';
}

static int value_of(char digit)
{
    return (int)(strchr(digits, digit) - digits);
}

bool ompi_port_read_name(ompi_port *port, const char *name)
{
    if (strncmp(name, OMPI_PORT_PREFIX, strlen(OMPI_PORT_PREFIX)) != 0)
        return false;
    const char *next = name + strlen(OMPI_PORT_PREFIX);
    if (strspn(next, digits) < 2 * sizeof *port)
        return false;
    unsigned char *bytes = (unsigned char *)port;
    for (size_t i = 0; i < sizeof *port; i++, next += 2)
        bytes[i] = 16 * value_of(next[0]) + value_of(next[1]);
    char sound[OMPI_PORT_NAME_BYTES];
    ompi_port_write_name(port, sound);
    if (strncmp(name, sound, strlen(sound)) != 0)
        return false;
    next = name + strlen(sound);
    return next[strspn(next, " \t\r\n")] == '\0';
}
