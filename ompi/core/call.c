/* State that the entry points and the tools set, and that any folder of ompi may read. */
#include "ompi/core/call.h"

#include "ompi/core/event.h"

ompi_call ompi_current_call;
bool ompi_matches_observed;
uint32_t ompi_events_heard;
