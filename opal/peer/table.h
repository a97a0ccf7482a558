/* What the table of peers, their links and the failure detector need of each other. Private to
 * this folder; callers hold the lock. */
#ifndef OPAL_PEER_TABLE_H
#define OPAL_PEER_TABLE_H

#include "opal/peer/peer.h"
#include "opal/util/map.h"

/* The values of peer->state. */
enum {
    OPAL_PEER_PRESENT,
    OPAL_PEER_MISSED_ONCE,
    OPAL_PEER_DEPARTED,         /* it has released us in an orderly way */
    OPAL_PEER_FAILURE_REPORTED, /* to the layer above */
};

/* The open transports in turn, and then NULL. */
static inline const opal_transport_ops *opal_transport_at(int index)
{
    const opal_component *component = opal_registry_component(OPAL_TRANSPORT, index);
    return component ? component->ops : NULL;
}

/* peer.c */

extern OPAL_NEAR opal_map opal_peer_table;
extern OPAL_NEAR bool opal_peers_are_open;

/* The peer of this name, without a new reference, or NULL. */
opal_peer *opal_peer_find(opal_name name);

/* Has later progress report the peer's failure, or free it if nothing refers to it. */
void opal_peer_defer_work(opal_peer *peer);

/* lookup.c */

/* Publishes an endpoint address with no transports, unless this process has published before. */
void opal_peers_publish_oob_address(void);

void opal_lookups_open(void);
bool opal_lookups_idle(void);
void opal_lookups_close(void);

/* link.c */

/* Opening makes our endpoint address from the open transports. Close only after the last link has
 * been cut. */
int opal_links_open(void); /* returns 0 or an errno value */
void opal_links_close(void);

void opal_peer_disconnect(opal_peer *peer);

/* Also drops its endpoint address, and all that the transports and the layer above keep for it. */
void opal_peer_cut_links(opal_peer *peer);

/* failure.c */

void opal_failure_detector_start(void);
void opal_peers_publish_departure(void); /* once in a process */

/* Ends the heartbeat connection, and withdraws a loss that has yet to be reported. */
void opal_failure_detector_forget(const opal_peer *peer);

/* A process of another job is watched for as long as we have its endpoint address. */
void opal_peer_watch_other_job(void);
void opal_peer_unwatch_other_job(const opal_peer *peer);

#endif
