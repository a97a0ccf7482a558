/* Named counters, which MPI_T shows. The core owns them, so they outlive the plugin that counts. */
#ifndef OPAL_UTIL_COUNTER_H
#define OPAL_UTIL_COUNTER_H

#include "opal/util/base.h"

typedef enum opal_counter_kind {
    OPAL_COUNTER_TOTAL, /* only grows */
    OPAL_COUNTER_LEVEL, /* a current amount */
} opal_counter_kind;

typedef struct opal_counter {
    uint64_t value; /* read and written under the lock */
    opal_counter_kind kind;
    const char *name, *help;
    uint64_t (*count)(void); /* optional: works out an amount that adds to `value` */
} opal_counter;

static inline uint64_t opal_counter_read(const opal_counter *counter)
{
    return counter->value + (counter->count ? counter->count() : 0);
}

/* Finds a counter, or makes it from copies of the texts. It is valid until exit. */
OPAL_API opal_counter *opal_counter_named(const char *name, opal_counter_kind kind,
                                          const char *help);

/* The counters in the order in which they were made, then NULL. */
OPAL_API opal_counter *opal_counter_at(int index);

#endif
