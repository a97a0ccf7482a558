/* What sonde-check's ranks have reported, and what follows from it. */
#ifndef OMPI_TOOLS_SONDE_CHECK_FINDINGS_H
#define OMPI_TOOLS_SONDE_CHECK_FINDINGS_H

#include <stdio.h>

#include "opal/util/base.h"

/* These are sonde-check's exit statuses too. */
typedef enum check_verdict { CHECK_PASSED = 0, CHECK_FAILED = 1, CHECK_SLOW = 3 } check_verdict;

void findings_open(int ranks_per_host);

/* Takes a line of the job's output. Returns false if it is not one of those in check.h. */
bool findings_read(const char *line);

/* How far the job has got, for people. It is valid until the next call. */
const char *findings_progress(void);

/* Call once the job has ended, with why that was too early, or NULL. */
check_verdict findings_judge(const char *early_end);

void findings_print_summary(FILE *out);
void findings_print_links(FILE *out);

#endif
