/* The job's clock. It is the host's monotonic one, from an origin near the job's start, so that its
 * readings keep their precision in a float. Any thread may call at any time, without the lock. */
#ifndef OPAL_UTIL_CLOCK_H
#define OPAL_UTIL_CLOCK_H

#include "opal/util/base.h"

/* In ns. The ranks of a host have the same origin. */
int64_t opal_job_time(void);

/* NAME=VALUE, to free(), which gives an origin to processes that start on this host: ours, or the
 * time at which this process started. */
char *opal_clock_setting(void);
OPAL_API char *opal_clock_setting_for_new_job(void);

#endif
