/* Preloaded by traffic.py. Each MPI process adds its counters to the file $TALLY when it exits. */
#include <dlfcn.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "opal/util/counter.h"

__attribute__((destructor)) static void write_tally(void)
{
    void *core = dlopen("libsonde.so", RTLD_LAZY | RTLD_NOLOAD); /* Python keeps it to itself */
    opal_counter *(*counter_at)(int) = core ? dlsym(core, "opal_counter_at") : NULL;
    const char *path = getenv("TALLY");
    FILE *file = counter_at && path ? fopen(path, "a") : NULL;
    if (!file)
        return;
    setlinebuf(file); /* so that the lines of several processes stay whole */
    for (int i = 0; counter_at(i); i++)
        fprintf(file, "%s %" PRIu64 "\n", counter_at(i)->name, opal_counter_read(counter_at(i)));
    fclose(file);
}
