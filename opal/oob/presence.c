/* A socket that exists only to hold a name, so that other processes can test whether our transports
 * are open without our making progress. */
#include "opal/oob/local.h"

static int presence = -1;

int opal_oob_show_presence(uint32_t generation)
{
    presence =
        opal_unix_bind(SOCK_DGRAM, opal_label_of(opal_mix(opal_oob_self()->id, generation)).text);
    return presence < 0 ? -presence : 0;
}

void opal_oob_withdraw_presence(void)
{
    opal_unix_unbind(presence);
    presence = -1;
}

bool opal_oob_is_present(const opal_address *address, uint32_t generation)
{
    return opal_unix_is_bound(opal_label_of(opal_mix(address->id, generation)).text);
}
