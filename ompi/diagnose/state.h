/* This rank's own state, and the other ranks'. Private to ompi/diagnose; callers hold the lock. */
#ifndef OMPI_DIAGNOSE_STATE_H
#define OMPI_DIAGNOSE_STATE_H

#include "ompi/core/object.h"
#include "ompi/diagnose/picture.h"

/* Says what this rank is doing. It changes nothing, and may be called from progress. */
void ompi_state_take(ompi_state *state);

/* Whether this rank is in a wait that only another rank can end, if it has no other thread. */
bool ompi_is_blocked(void);

/* Prints the name that the user gave, or else a short id and the size. */
void ompi_print_comm(FILE *out, const ompi_comm *comm);
void ompi_print_scope(FILE *out, const ompi_object *scope);

/* Asks every rank for its state, and gives them to `done` during later progress. Ranks outside MPI
 * get a second to answer. Where surveys overlap, only that of the lowest rank ends in `done`. */
typedef void ompi_survey_done(const ompi_state *states, int size);
void ompi_survey_start(ompi_survey_done *done);

/* Called when another rank surveys us. */
void ompi_stall_note_survey(const ompi_state *ours);

#endif
