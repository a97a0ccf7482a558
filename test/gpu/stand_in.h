/* What the stand-in for a GPU's runtime shows to tests. */
#ifndef TEST_STAND_IN_H
#define TEST_STAND_IN_H

#include <stdbool.h>
#include <stdint.h>

/* Set in a host address, it makes the device's address of the same bytes. */
#define STAND_IN_TAG ((uintptr_t)1 << 53)

typedef struct stand_in_state {
    bool started;
    int events, pinned, mapped, modules, allocations; /* now; the last are the library's */
    int maps, injected, loads, launches, queries;     /* ever */
    int64_t bus_bytes;                                /* copied to or from the host */
    bool answers_slowly;                              /* about pointers */
    bool miscomputes;                                 /* kernels store a wrong bit now and then */

    /* The calls that fail, after so many more have worked: "copy", "wait", "event", "record",
     * "pin", "share", "map", "allocate", "load" or "launch". */
    const char *failing;
    int fail_after;
} stand_in_state;

stand_in_state *stand_in(void);

#endif
