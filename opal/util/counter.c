/* The table of counters. */
#include "opal/util/counter.h"

#include <string.h>

static opal_counter **counters;
static int count;

opal_counter *opal_counter_named(const char *name, opal_counter_kind kind, const char *help)
{
    for (int i = 0; i < count; i++)
        if (strcmp(counters[i]->name, name) == 0)
            return counters[i];
    opal_counter *counter = opal_alloc(1, sizeof *counter);
    *counter = (opal_counter){.kind = kind, .name = opal_strdup(name), .help = opal_strdup(help)};
    counters = opal_resize(counters, count + 1, sizeof(opal_counter *));
    return counters[count++] = counter;
}

opal_counter *opal_counter_at(int index)
{
    return index >= 0 && index < count ? counters[index] : NULL;
}
