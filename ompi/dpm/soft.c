/* Reads the triplets of the info key "soft". */
#include "ompi/dpm/soft.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "opal/util/base.h"

static bool read_number(const char **text, int64_t *number)
{
    char *end;
    *number = strtoll(*text, &end, 10);
    bool found = end != *text;
    *text = end + strspn(end, " ");
    return found && *number >= INT_MIN && *number <= INT_MAX;
}

static bool skip(const char **text, char separator)
{
    if (**text != separator)
        return false;
    ++*text;
    return true;
}

/* The largest of first, first + stride and so on to `last` that is not above `most`, or -1. */
static int64_t largest_in(int64_t first, int64_t last, int64_t stride, int64_t most)
{
    if (stride < 0) { /* the same numbers, rising */
        int64_t lowest = first + (last - first) / stride * stride;
        last = first;
        first = lowest;
        stride = -stride;
    }
    int64_t limit = OPAL_MIN(last, most);
    return limit < first ? -1 : first + (limit - first) / stride * stride;
}

bool ompi_soft_largest(const char *list, int most, int *largest)
{
    *largest = -1;
    do {
        int64_t first, stride = 1;
        if (!read_number(&list, &first))
            return false;
        int64_t last = first;
        if (skip(&list, ':') && !read_number(&list, &last))
            return false;
        if (skip(&list, ':') && !read_number(&list, &stride))
            return false;
        if (stride == 0 || (stride > 0 ? first > last : first < last))
            return false;
        int64_t count = largest_in(first, last, stride, most);
        *largest = (int)OPAL_MAX(*largest, count);
    } while (skip(&list, ','));
    return *list == '\0';
}
