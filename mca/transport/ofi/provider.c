/* What we ask of a provider, and which one we take. */
#include <stdlib.h>
#include <string.h>

#include "mca/transport/ofi/ofi.h"
#include "opal/framework/pm.h"
#include "opal/param/text.h"
#include "opal/registry/loader.h"

/* From 1.18 on, efa reads with the device by default. Nothing later is of use to us. */
#define NEWEST_INTERFACE FI_VERSION(1, 18)

static const uint64_t MESSAGES = FI_MSG | FI_SEND | FI_RECV;
static const uint64_t READS = FI_RMA | FI_READ | FI_REMOTE_READ;

/* Best first. Only the first kind is used unasked: ucx, verbs and tcp serve the other networks. */
typedef enum provider_kind { NATIVE, OVER_VERBS, OVER_TCP, MAKESHIFT, KINDS } provider_kind;

static const char *const providers_of[KINDS] = {
    [OVER_VERBS] = "verbs,psm3,ucx,mlx",
    [OVER_TCP] = "tcp,net",
    [MAKESHIFT] = "ofi_rxd,ofi_mrail,lnx,sockets,udp,shm,sm2,rstream",
};

static struct fi_info *offers_for(uint64_t capabilities)
{
    struct fi_info *hints = lib.fi_dupinfo(NULL), *offers = NULL;
    if (!hints)
        return NULL;
    hints->caps = capabilities;
    hints->mode = FI_CONTEXT | FI_CONTEXT2;
    hints->ep_attr->type = FI_EP_RDM;
    /* We could do without order, but would then be offered efa-direct, which has no reads on most
     * devices and no message longer than a packet. */
    hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->domain_attr->control_progress = hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
    hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
    hints->domain_attr->mr_mode =
        FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
    uint32_t version = OPAL_MIN(lib.fi_version(), NEWEST_INTERFACE);
    opal_loading_begin(); /* it loads providers */
    int failure = lib.fi_getinfo(version, NULL, NULL, 0, hints, &offers);
    opal_loading_end();
    if (failure)
        offers = NULL;
    lib.fi_freeinfo(hints);
    return offers;
}

/* Where a list has a provider, such as "tcp;ofi_rxm", or one of its layers; or -1. */
static int place_in(const char *list, const struct fi_info *info)
{
    char *layers = opal_strdup(info->fabric_attr->prov_name);
    int place = opal_words_find(list, layers);
    for (char *rest = layers; place < 0 && rest;)
        place = opal_words_find(list, strsep(&rest, ";"));
    free(layers);
    return place;
}

static provider_kind kind_of(const struct fi_info *info)
{
    provider_kind kind = MAKESHIFT;
    while (kind > NATIVE && place_in(providers_of[kind], info) < 0)
        kind--;
    return kind;
}

typedef struct candidate {
    struct fi_info *info;
    int order, position; /* the least comes first */
} candidate;

typedef struct choice {
    const char *include, *exclude;
    candidate *candidates;
    int count;
    char *found; /* the names of all that were offered */
} choice;

static bool may_use(const choice *among, const struct fi_info *info)
{
    if (place_in(among->exclude, info) >= 0)
        return false;
    if (*among->include)
        return place_in(among->include, info) >= 0;
    return kind_of(info) == NATIVE || fabric_is_asked_for();
}

static void consider(choice *among, struct fi_info *offers)
{
    for (struct fi_info *info = offers; info; info = info->next) {
        opal_words_add(&among->found, info->fabric_attr->prov_name);
        if (!may_use(among, info))
            continue;
        int order = OPAL_MAX(place_in(among->include, info), 0) * KINDS + kind_of(info);
        among->candidates = opal_resize(among->candidates, among->count + 1, sizeof(candidate));
        among->candidates[among->count] = (candidate){info, order, among->count};
        among->count++;
    }
}

static int best_first(const void *a, const void *b)
{
    const candidate *first = a, *second = b;
    return first->order != second->order ? first->order - second->order
                                         : first->position - second->position;
}

static bool is_twin(const struct fi_info *a, const struct fi_info *b)
{
    return a->caps == b->caps && !strcmp(a->fabric_attr->prov_name, b->fabric_attr->prov_name);
}

/* A host may have several adapters of the best provider. Its ranks take them in turn. */
static void take_our_turn(candidate *candidates, int count)
{
    int twins = 1;
    while (twins < count && is_twin(candidates[0].info, candidates[twins].info))
        twins++;
    candidate ours = candidates[OPAL_MAX(opal_process.rank, 0) % twins];
    candidates[OPAL_MAX(opal_process.rank, 0) % twins] = candidates[0];
    candidates[0] = ours;
}

static opal_verdict try_each(choice *among, opal_verdict (*try)(struct fi_info *info))
{
    qsort(among->candidates, among->count, sizeof(candidate), best_first);
    if (kind_of(among->candidates[0].info) == NATIVE)
        take_our_turn(among->candidates, among->count);
    opal_verdict first = try(among->candidates[0].info);
    for (int i = 1; !first.ok && i < among->count; i++) {
        opal_verdict next = try(among->candidates[i].info);
        if (next.ok)
            return next;
    }
    return first;
}

static opal_verdict explain_none(const choice *among)
{
    const char *limit = getenv("FI_PROVIDER");
    char *found = opal_format("found: %s%s%s%s%s", *among->found ? among->found : "none",
                              *among->exclude ? "; excluded: " : "", among->exclude,
                              limit ? "; FI_PROVIDER=" : "", limit ? limit : "");
    opal_verdict verdict;
    if (*among->include)
        verdict =
            opal_unavailable("fi_getinfo offered no provider \"%s\" (%s)", among->include, found);
    else
        verdict =
            opal_unavailable("fi_getinfo offered no provider %s (%s)",
                             fabric_is_asked_for() ? "that we can use" : "such as efa", found);
    free(found);
    return verdict;
}

opal_verdict ofi_choose(const char *include, const char *exclude,
                        opal_verdict (*try)(struct fi_info *info))
{
    choice among = {include, exclude, .found = opal_strdup("")};
    struct fi_info *with_reads = offers_for(MESSAGES | READS), *without = NULL;
    consider(&among, with_reads);
    if (among.count == 0)
        consider(&among, without = offers_for(MESSAGES));
    opal_verdict verdict = among.count ? try_each(&among, try) : explain_none(&among);
    lib.fi_freeinfo(with_reads);
    lib.fi_freeinfo(without);
    free(among.candidates);
    free(among.found);
    return verdict;
}
