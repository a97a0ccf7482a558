/* Checks addresses, and signs and checks greetings. */
#include "mca/transport/tcp/wire.h"

#include <string.h>

#include "opal/oob/network.h"

#define MAGIC UINT64_C(0x325465646e6f5389) /* its last byte is the protocol's version */

size_t tcp_address_bytes(const tcp_address *address)
{
    return offsetof(tcp_address, endpoints) + address->endpoint_count * sizeof(tcp_endpoint);
}

bool tcp_address_read(tcp_address *address, const void *unchecked, size_t bytes)
{
    if (bytes > sizeof *address)
        return false;
    memset(address, 0, sizeof *address);
    memcpy(address, unchecked, bytes);
    if (address->endpoint_count > TCP_MOST_ENDPOINTS || bytes != tcp_address_bytes(address))
        return false;
    for (uint32_t i = 0; i < address->endpoint_count; i++) {
        const tcp_endpoint *endpoint = &address->endpoints[i];
        if (!(endpoint->version == 4 && endpoint->prefix <= 32) &&
            !(endpoint->version == 6 && endpoint->prefix <= 128))
            return false;
    }
    return true;
}

static uint64_t signature_of(const tcp_greeting *greeting, const tcp_secret *secret)
{
    return opal_sign(secret->words, greeting, offsetof(tcp_greeting, signature));
}

void tcp_greeting_sign(tcp_greeting *greeting, tcp_greeting_kind kind, const tcp_secret *secret)
{
    greeting->magic = MAGIC;
    greeting->kind = kind;
    greeting->signature = signature_of(greeting, secret);
}

static bool is_signed(const tcp_greeting *greeting, tcp_greeting_kind kind,
                      const tcp_secret *secret)
{
    return greeting->magic == MAGIC && greeting->kind == kind &&
           greeting->signature == signature_of(greeting, secret);
}

static bool same_name(opal_name a, opal_name b)
{
    return a.job == b.job && a.rank == b.rank;
}

bool tcp_is_hello(const tcp_greeting *unchecked, opal_name self, const tcp_endpoint *at,
                  const tcp_secret *secret)
{
    return is_signed(unchecked, TCP_HELLO, secret) && same_name(unchecked->listener, self) &&
           !same_name(unchecked->caller, self) && memcmp(&unchecked->dialled, at, sizeof *at) == 0;
}

bool tcp_is_welcome(const tcp_greeting *unchecked, const tcp_greeting *hello,
                    const tcp_secret *secret)
{
    return is_signed(unchecked, TCP_WELCOME, secret) && unchecked->call == hello->call &&
           same_name(unchecked->caller, hello->caller) &&
           same_name(unchecked->listener, hello->listener);
}
