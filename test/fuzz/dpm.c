/* The outside bytes of dynamic processes: port names, packed groups with their endpoint addresses,
 * and "soft". */
/* fuzz: ompi/dpm/port_name.c ompi/dpm/soft.c ompi/comm/packed_group_check.c opal/peer/endpoint.c */
#include "check.h"
#include "ompi/comm/packed_group.h"
#include "ompi/dpm/port.h"
#include "ompi/dpm/soft.h"
#include "opal/peer/endpoint.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes);

static void an_accepted_name_is_that_of_its_port(const char *text)
{
    ompi_port port;
    char name[OMPI_PORT_NAME_BYTES];
    if (!ompi_port_read_name(&port, text))
        return;
    ompi_port_write_name(&port, name);
    CHECK(strncmp(name, text, strlen(name)) == 0);
}

static void every_port_has_a_name(const uint8_t *data, size_t bytes)
{
    ompi_port port = {0}, again;
    char name[OMPI_PORT_NAME_BYTES];
    memcpy(&port, data, OPAL_MIN(bytes, sizeof port));
    ompi_port_write_name(&port, name);
    CHECK(ompi_port_read_name(&again, name) && memcmp(&again, &port, sizeof port) == 0);
}

static void a_soft_count_is_the_largest_allowed(const char *text, int most)
{
    int largest, again;
    if (!ompi_soft_largest(text, most, &largest))
        return;
    CHECK(largest >= -1 && largest <= most);
    CHECK(largest < 0 || (ompi_soft_largest(text, largest, &again) && again == largest));
}

static void the_endpoints_of_a_sound_packed_group_fill_it(const uint8_t *data, size_t bytes)
{
    ompi_packed_group *packed_group = memcpy(allocate(bytes, 1), data, bytes);
    if (bytes >= sizeof *packed_group &&
        bytes % 16 != 1) /* helps the fuzzer past the first check */
        packed_group->bytes = bytes;
    if (ompi_packed_group_is_sound(packed_group, bytes, false)) {
        const unsigned char *next = packed_group->members;
        for (uint64_t rank = 0; rank < packed_group->size; rank++) {
            const opal_endpoint *endpoint = (const opal_endpoint *)next;
            opal_endpoint *copy = opal_endpoint_read(endpoint, endpoint->bytes);
            CHECK(!copy || memcmp(copy, endpoint, endpoint->bytes) == 0);
            free(copy);
            next += endpoint->bytes;
        }
        CHECK(next == (const unsigned char *)packed_group + bytes);
    }
    free(packed_group);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    char *text = memcpy(allocate(bytes + 1, 1), data, bytes);
    an_accepted_name_is_that_of_its_port(text);
    every_port_has_a_name(data, bytes);
    a_soft_count_is_the_largest_allowed(text, (int)bytes);
    the_endpoints_of_a_sound_packed_group_fill_it(data, bytes);
    free(text);
    return 0;
}
