/* Messages for people, on standard error. Each is one write, so ranks never tear one another's.
 *
 * The text continues the sentence "sonde: rank 3 on node7 " in a rank, or "sonde: " in a tool, and
 * ends with a full stop and no newline. Further lines are indented for it. Any thread may call. */
#ifndef OPAL_UTIL_MESSAGE_H
#define OPAL_UTIL_MESSAGE_H

#include "opal/util/base.h"

OPAL_API void opal_warn(const char *format, ...) OPAL_PRINTF(1, 2);

/* Ends the whole job with status 1. */
OPAL_API _Noreturn void opal_fatal(const char *format, ...) OPAL_PRINTF(1, 2);

/* Flushes the program's output and ends the whole job with this status. Under our launcher, the
 * launcher prints the message, and only the job's first. */
OPAL_API _Noreturn void opal_abort(int status, const char *format, ...) OPAL_PRINTF(2, 3);

#endif
