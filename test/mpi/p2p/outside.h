/* How ranks wait for each other outside MPI, as if they computed: through files in the job's
 * folder. Every rank counts the same signs. */
#ifndef TEST_OUTSIDE_H
#define TEST_OUTSIDE_H

#include <fcntl.h>

#include "check.h"

static int signs;

static inline void give_sign(void)
{
    char name[32];
    snprintf(name, sizeof name, "sign.%d", signs++);
    CHECK_EQ(close(creat(name, 0600)), 0);
}

/* If the sign needs a call of ours, this lasts until the test's time-out. */
static inline void compute_until_sign(void)
{
    char name[32];
    snprintf(name, sizeof name, "sign.%d", signs++);
    while (unlink(name) != 0)
        usleep(1000);
}

#endif
