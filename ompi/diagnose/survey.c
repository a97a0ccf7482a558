/* One rank collects the states of all, through the transports, so it needs no launcher's help. */
#include <stdlib.h>
#include <string.h>

#include "ompi/core/session.h"
#include "ompi/diagnose/diagnose.h"
#include "ompi/diagnose/state.h"
#include "ompi/p2p/packet.h"
#include "opal/framework/pm.h"
#include "opal/progress/event.h"
#include "opal/progress/thread.h"
#include "opal/progress/wait.h"

/* Ranks tend to start surveys together. So each delays its own in proportion to its rank, and
 * abandons it if another rank's question arrives first. */
enum { STAGGER = 200000000, ANSWER_TIMEOUT = 1000000000 /* ns */ };

/* A question, or an answer if a state follows. */
typedef struct header {
    uint8_t type, unused[7];
    uint64_t serial;
} header;

_Static_assert(sizeof(header) + sizeof(ompi_state) <= OPAL_PACKET_MIN, "a state fits a packet");

static struct {
    opal_watch *timer;
    ompi_survey_done *done; /* NULL if there is no survey */
    ompi_state *states;     /* NULL until the questions have left */
    uint64_t serial;
    int missing;
} survey;

static void abandon(void)
{
    opal_watch_free(survey.timer);
    free(survey.states);
    survey.timer = NULL;
    survey.done = NULL;
    survey.states = NULL;
}

static void conclude(void)
{
    survey.done(survey.states, opal_process.size);
    abandon();
}

static void ask(int rank)
{
    opal_peer *peer = opal_peer_get((opal_name){opal_process.job, rank});
    if (peer == opal_self) {
        ompi_state_take(&survey.states[rank]);
    } else if (peer->failed) {
        survey.states[rank].presence = OMPI_EXITED;
    } else if (ompi_world_session && opal_peer_introduced(peer)) {
        /* With sessions alone, the peer may have closed its transports. */
        header question = {.type = OMPI_PACKET_SURVEY, .serial = survey.serial};
        ompi_packet_send(peer, &question, sizeof question, NULL, 0);
        survey.missing++;
    }
    opal_peer_release(peer);
}

static void on_timer(void *unused, int events)
{
    if (survey.states) {
        conclude();
        return;
    }
    survey.states = opal_alloc(opal_process.size, sizeof *survey.states);
    survey.serial++;
    survey.missing = 0;
    for (int i = 0; i < opal_process.size; i++) /* ourselves first, while nothing is in flight */
        ask((opal_process.rank + i) % opal_process.size);
    opal_watch_set(survey.timer, 0, survey.missing ? ANSWER_TIMEOUT : 1);
}

void ompi_survey_start(ompi_survey_done *done)
{
    if (survey.done || !ompi_running)
        return;
    ompi_runtime_at_close(abandon);
    survey.done = done;
    survey.timer = opal_watch_new(-1, on_timer, NULL);
    opal_watch_set(survey.timer, 0, 1 + (int64_t)STAGGER * opal_process.rank / opal_process.size);
}

/* A question that the progress thread has taken between two calls waits for the next one. */
static struct {
    opal_name asker;
    header question;
} deferred;

static int poll_deferred(void);
static const opal_poller poller = {.poll = poll_deferred};

static void answer(opal_peer *to, header question)
{
    if (!survey.states || (int)to->name.rank < opal_process.rank)
        abandon();
    ompi_state ours;
    ompi_state_take(&ours);
    if (ours.presence == OMPI_SILENT) {
        deferred.asker = to->name;
        deferred.question = question;
        opal_poller_add(&poller);
        return;
    }
    ompi_stall_note_survey(&ours);
    ompi_packet_send(to, &question, sizeof question, &ours, sizeof ours);
}

static int poll_deferred(void)
{
    if (opal_in_progress_thread())
        return 0;
    opal_poller_remove(&poller);
    if (ompi_running) {
        opal_peer *asker = opal_peer_get(deferred.asker);
        answer(asker, deferred.question);
        opal_peer_release(asker);
    }
    return 0;
}

bool ompi_survey_take_packet(opal_peer *from, const void *packet, size_t bytes)
{
    const header *head = packet;
    if (from->name.job != opal_process.job || from->name.rank >= (uint64_t)opal_process.size ||
        (bytes != sizeof *head && bytes != sizeof *head + sizeof(ompi_state)))
        return false;
    if (bytes == sizeof *head) {
        if (ompi_running)
            answer(from, *head);
    } else if (survey.states && head->serial == survey.serial) {
        ompi_state *state = memcpy(&survey.states[from->name.rank], head + 1, sizeof *state);
        ompi_state_tame(state, opal_process.size);
        if (--survey.missing == 0)
            opal_watch_set(survey.timer, 0, 1);
    }
    return true;
}
