/* --record, --replay and --shuffle, which watch or steer the calls whose outcome is a race. Private
 * to ompi/diagnose; callers hold the lock. */
#ifndef OMPI_DIAGNOSE_RACE_H
#define OMPI_DIAGNOSE_RACE_H

#include "ompi/core/request.h"
#include "ompi/diagnose/observe.h"

/* replay.c. Opening returns whether it records or replays. Beginning may wait. */
bool ompi_replay_open(void);
void ompi_replay_close(void);
void ompi_replay_begin(ompi_call *call);
void ompi_replay_end(ompi_call *call, int error);
void ompi_replay_match(const ompi_request *receive, ompi_envelope envelope);
bool ompi_replay_is_wanted(void);
bool ompi_replay_is_behind(void); /* the recorded run got further than this one has */

/* shuffle.c. Opening returns whether it shuffles. Beginning may wait. */
bool ompi_shuffle_open(void);
void ompi_shuffle_begin(ompi_call *call);

/* steer.c: ways to decide the outcome of a call that is about to be made. */

/* A test or a probe finds nothing. Progress is made all the same. */
void ompi_steer_miss(ompi_call *call);

/* The call sees only the requests that have been shown to it. */
void ompi_steer_hide_requests(ompi_call *call);
void ompi_steer_show_request(ompi_call *call, int index);

/* After the call: hands the user the handles that it has changed. */
void ompi_steer_end(ompi_call *call);

/* The request at an index of the call's, if it is active. */
ompi_request *ompi_call_request(const ompi_call *call, int index);

/* Whether the call takes or probes for a message of some process. */
bool ompi_call_matches(const ompi_call *call);

/* The unexpected message that the call would match now, or NULL. */
const ompi_message *ompi_call_candidate(const ompi_call *call);

#endif
