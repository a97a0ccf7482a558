/* A socket that exists only to hold a name, so that other processes can test whether our transports
 * are open without our making progress. */
#include "opal/oob/local.h"

static int presence = -1;

static opal_address presence_address(const opal_address *address, uint32_t generation)
{
    return (opal_address){.host = address->host, .id = opal_mix(address->id, generation)};
}

int opal_oob_show_presence(uint32_t generation)
{
    opal_address address = presence_address(opal_oob_self(), generation);
    presence = opal_unix_bind(SOCK_DGRAM, &address);
    return presence < 0 ? -presence : 0;
}

void opal_oob_withdraw_presence(void)
{
    opal_close_if_open(presence);
    presence = -1;
}

bool opal_oob_is_present(const opal_address *address, uint32_t generation)
{
    opal_address name = presence_address(address, generation);
    return opal_oob_alive(&name);
}
