/* Messages within a host, through shared memory and single copies. */
#include "mca/transport/shm/shm.h"

#include <string.h>
#include <unistd.h>

enum {
    FEW_RANKS = 16,
    SIZE_FOR_FEW = OPAL_MIB,
    SIZE_FOR_MANY = 256 * OPAL_KIB,
    FRAGMENT = 8 * OPAL_KIB,
    ROOMY = 4, /* times the eager limit */
};

static int64_t segment_size, eager_limit;
int64_t shm_most_pools, shm_pipeline_limit;
opal_counter *shm_sent, *shm_warm_sent, *shm_single_copied, *shm_fallbacks;

static const opal_param params[] = {
    {"transport_shm_ring_size", OPAL_PARAM_SIZE, &segment_size, "0",
     .max = (int64_t)SHM_LARGEST_SCALE * SHM_SCALE_UNIT, .level = 4,
     .help = "About how much shared memory a rank has for the packets of all its peers together. 0 "
             "means 1M with up to 16 ranks on the host, and otherwise 256K"},
    {"transport_shm_eager_limit", OPAL_PARAM_SIZE, &eager_limit, "32K", .max = OPAL_MIB, .level = 4,
     .help = "The longest message that leaves before its receive is posted. One up to four times "
             "as long does if the receiver has room for all of it"},
    {"transport_shm_pipeline_limit", OPAL_PARAM_SIZE, &shm_pipeline_limit, "512K", .level = 5,
     .help = "A message up to this long takes two overlapped copies instead of a single one, if "
             "both ranks are waiting on cores of their own. Longer ones do too once a peer has "
             "sent 16M of them, unless this is 0"},
    {"transport_shm_pools", OPAL_PARAM_INT, &shm_most_pools, "16", .min = 0, .max = INT32_MAX,
     .level = 5,
     .help = "With how many peers a rank may pass cells of shared memory back and forth, which "
             "keeps them in its cache"},
    {0}};

static int poll_all(void)
{
    int events = shm_poll_packets();
    if (OPAL_UNLIKELY(shm_regions || !opal_list_empty(&shm_reading)))
        events += shm_poll_rendezvous();
    return events;
}

static int poll_shared(void)
{
    return opal_list_empty(&shm_reading) ? shm_poll_packets_shared() : OPAL_NEEDS_EXCLUSIVE;
}

static int64_t arm(bool sleeping)
{
    if (sleeping)
        opal_sleep_flag_raise(&shm_own.header->asleep);
    else
        shm_own.header->asleep = false;
    shm_arm_rendezvous(sleeping);
    return shm_arm_links(sleeping);
}

static const opal_poller poller = {poll_all, arm, .poll_shared = poll_shared};

static opal_verdict probe(void)
{
    opal_segment segment;
    int fd = opal_segment_create(&segment, sizeof(shm_header));
    if (fd < 0)
        return opal_unavailable("cannot make shared memory: %s", strerror(-fd));
    close(fd);
    opal_segment_detach(&segment);
    return opal_available();
}

static void open_counters(void)
{
    shm_sent = opal_counter_named("transport_shm_bytes", OPAL_COUNTER_TOTAL,
                                  "Bytes sent through shared memory, with headers");
    shm_warm_sent = opal_counter_named(
        "transport_shm_pooled_bytes", OPAL_COUNTER_TOTAL,
        "Those of transport_shm_bytes that went in cells that a pair passes back and forth");
    shm_single_copied = opal_counter_named("transport_shm_single_copy_bytes", OPAL_COUNTER_TOTAL,
                                           "Bytes received with a single copy");
    shm_fallbacks = opal_counter_named("transport_shm_fallback_transfers", OPAL_COUNTER_TOTAL,
                                       "Transfers that took two copies as single copy was refused");
    shm_sent->count = shm_count_sent;
    shm_warm_sent->count = shm_count_warm_sent;
}

static opal_verdict open_shm(void)
{
    int64_t size = segment_size;
    if (!size)
        size = opal_process.local_size <= FEW_RANKS ? SIZE_FOR_FEW : SIZE_FOR_MANY;
    int error = shm_segment_create(size / SHM_SCALE_UNIT);
    if (error && size > SIZE_FOR_MANY) /* as under "ulimit -f" */
        error = shm_segment_create(SIZE_FOR_MANY / SHM_SCALE_UNIT);
    if (error)
        return opal_unavailable("cannot make shared memory: %s", strerror(error));
    open_counters();
    opal_oob_subscribe(OPAL_OOB_SEGMENT_REQUEST, shm_answer_request);
    opal_oob_subscribe(OPAL_OOB_SEGMENT, shm_read_answer);
    opal_poller_add(&poller);
    return opal_available();
}

static void close_shm(void)
{
    opal_poller_remove(&poller);
    opal_oob_subscribe(OPAL_OOB_SEGMENT_REQUEST, NULL);
    opal_oob_subscribe(OPAL_OOB_SEGMENT, NULL);
    shm_sent->count = shm_warm_sent->count = NULL;
    shm_stop_receiving();
    shm_segment_destroy();
    shm_regions = 0;
}

static size_t address(void *out)
{
    memcpy(out, &shm_self, sizeof shm_self);
    return sizeof shm_self;
}

static void limits(const opal_peer *peer, opal_link_limits *out)
{
    *out = (opal_link_limits){
        .packet = SHM_LONGEST_PACKET, .fragment = FRAGMENT, .eager = eager_limit};
}

static bool has_room(opal_peer *peer, size_t bytes)
{
    return bytes <= ROOMY * (size_t)eager_limit && shm_has_free_cells(peer->link, bytes);
}

/* Nobody reads what we send to a peer that is gone, so any words do for that. */
static _Atomic uint64_t *claim_words(opal_peer *peer, bool ours)
{
    const shm_link *link = peer->link;
    if (ours && link->attachment)
        return link->attachment->segment.header->claim_words;
    return !ours || link->gone ? shm_own.header->claim_words : NULL;
}

const opal_transport_ops shm_ops = {
    .shares_memory = true,
    .address = address,
    .connect = shm_connect,
    .limits = limits,
    .disconnect = shm_disconnect,
    .forget = shm_forget,
    .reserve = shm_reserve,
    .reserve_shared = shm_reserve_shared,
    .commit = shm_commit,
    .has_room = has_room,
    .idle = shm_links_idle,
    .register_region = shm_register,
    .deregister_region = shm_deregister,
    .read = shm_read,
    .drain = shm_drain,
    .claim_words = claim_words,
};

OPAL_COMPONENT(transport, shm, .help = "Shared memory, within a host", .priority = 100,
               .params = params, .probe = probe, .open = open_shm, .close = close_shm,
               .ops = &shm_ops);
