/* The name of a port: a prefix, and then in hexadecimal the port's bytes and a checksum, so that a
 * damaged name never sends a request to a wrong address. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ompi/dpm/port.h"
#include "opal/util/hex.h"

_Static_assert(OMPI_PORT_NAME_BYTES <= 256, "other ABIs have no room for a longer name");

void ompi_port_write_name(const ompi_port *port, char name[OMPI_PORT_NAME_BYTES])
{
    uint64_t checksum = opal_hash(1, port, sizeof *port);
    char *body = opal_hex_encode(port, sizeof *port);
    char *check = opal_hex_encode(&checksum, OMPI_PORT_CHECK_BYTES);
    snprintf(name, OMPI_PORT_NAME_BYTES, "%s%s%s", OMPI_PORT_PREFIX, body, check);
    free(check);
    free(body);
}

bool ompi_port_read_name(ompi_port *port, const char *name)
{
    if (strncmp(name, OMPI_PORT_PREFIX, strlen(OMPI_PORT_PREFIX)) != 0)
        return false;
    char body[2 * sizeof *port + 1];
    snprintf(body, sizeof body, "%.*s", (int)sizeof body - 1, name + strlen(OMPI_PORT_PREFIX));
    if (opal_hex_decode(body, port, sizeof *port) != sizeof *port)
        return false;
    char sound[OMPI_PORT_NAME_BYTES];
    ompi_port_write_name(port, sound);
    if (strncmp(name, sound, strlen(sound)) != 0)
        return false;
    const char *next = name + strlen(sound);
    return next[strspn(next, " \t\r\n")] == '\0';
}
