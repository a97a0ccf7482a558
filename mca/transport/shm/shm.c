/* Messages within a host, through rings in shared memory and single copies. */
#include "mca/transport/shm/shm.h"

#include <string.h>
#include <unistd.h>

enum { RECHECK_AFTER = 100000000 /* ns: a receiver that exits does not wake a starved sender */ };

shm_address shm_self;
int64_t shm_ring_size, shm_eager_limit;
bool shm_shared_copy;
opal_counter *shm_sent, *shm_pooled, *shm_single_copied, *shm_fallbacks;

static const opal_param params[] = {
    {"transport_shm_ring_size", OPAL_PARAM_SIZE, &shm_ring_size, "0", .max = 64 * OPAL_MIB,
     .level = 4,
     .help = "Shared memory for each direction of each pair that talks, rounded up to a power of "
             "two of at least 32K. 0 chooses between 256K and 32K by the number of ranks"},
    {"transport_shm_eager_limit", OPAL_PARAM_SIZE, &shm_eager_limit, "32K", .max = OPAL_MIB,
     .level = 4,
     .help = "The longest message that leaves before its receive is posted. One up to four times "
             "as long does if the ring has room for all of it"},
    {"transport_shm_pools", OPAL_PARAM_INT, &shm_most_pools, "8", .min = 0, .max = INT32_MAX,
     .level = 5,
     .help = "With how many peers a process may pass blocks of shared memory back and forth, "
             "which is faster than a ring. Each pool takes at most 2M"},
    {"transport_shm_shared_copy", OPAL_PARAM_BOOL, &shm_shared_copy, "true", .level = 5,
     .help = "Whether a waiting sender does part of a single copy. Turn it off under Valgrind, "
             "which cannot see another process write"},
    {0}};

static int poll_all(void)
{
    int events = shm_poll_inboxes();
    if (shm_cold_bytes && !events)
        shm_warm_ring();
    return opal_list_empty(&shm_registering) ? events : events + shm_help_receivers();
}

static int64_t arm(bool sleeping)
{
    shm_arm_inboxes(sleeping);
    return shm_arm_links(sleeping) ? RECHECK_AFTER : 0;
}

static const opal_poller poller = {poll_all, arm};

static opal_verdict probe(void)
{
    opal_segment segment;
    int fd = opal_segment_create(&segment, sizeof(shm_ring));
    if (fd < 0)
        return opal_unavailable("cannot make shared memory: %s", strerror(-fd));
    close(fd);
    opal_segment_detach(&segment);
    return opal_available();
}

static opal_verdict open_shm(void)
{
    shm_self = (shm_address){
        .pid = getpid(), .cookie = opal_random(), .cookie_at = (uintptr_t)&shm_self.cookie};
    shm_sent = opal_counter_named("transport_shm_bytes", OPAL_COUNTER_TOTAL,
                                  "Bytes sent through shared-memory rings, with headers");
    shm_pooled = opal_counter_named("transport_shm_pooled_bytes", OPAL_COUNTER_TOTAL,
                                    "Those of transport_shm_bytes that went through a pool");
    shm_single_copied = opal_counter_named("transport_shm_single_copy_bytes", OPAL_COUNTER_TOTAL,
                                           "Bytes received with a single copy");
    shm_fallbacks = opal_counter_named("transport_shm_fallback_transfers", OPAL_COUNTER_TOTAL,
                                       "Transfers that took the ring as single copy was refused");
    opal_oob_subscribe(OPAL_OOB_RING, shm_read_offer);
    opal_oob_subscribe(OPAL_OOB_POOL, shm_read_pool_offer);
    opal_poller_add(&poller);
    return opal_available();
}

static void close_shm(void)
{
    opal_poller_remove(&poller);
    opal_oob_subscribe(OPAL_OOB_RING, NULL);
    opal_oob_subscribe(OPAL_OOB_POOL, NULL);
    shm_close_inboxes();
    shm_self.cookie = 0;
}

static size_t address(void *out)
{
    memcpy(out, &shm_self, sizeof shm_self);
    return sizeof shm_self;
}

static _Atomic uint64_t *words_of(const shm_end *end)
{
    return end->ring ? (_Atomic uint64_t *)(end->data + end->data_bytes) : NULL;
}

static _Atomic uint64_t *claim_words(opal_peer *peer, bool ours)
{
    if (ours)
        return words_of(&((shm_link *)peer->link)->end);
    const shm_inbox *inbox = shm_inbox_of(peer);
    return inbox ? words_of(&inbox->end) : NULL;
}

static const opal_transport_ops ops = {
    .shares_memory = true,
    .address = address,
    .connect = shm_connect,
    .limits = shm_limits,
    .disconnect = shm_disconnect,
    .forget = shm_forget,
    .reserve = shm_reserve,
    .commit = shm_commit,
    .has_room = shm_has_room,
    .register_region = shm_register,
    .deregister_region = shm_deregister,
    .read = shm_read,
    .set_willing = shm_set_willing,
    .is_willing = shm_is_willing,
    .drain = shm_drain,
    .claim_words = claim_words,
};

OPAL_COMPONENT(transport, shm, .help = "Shared memory, within a host", .priority = 100,
               .params = params, .probe = probe, .open = open_shm, .close = close_shm, .ops = &ops);
