/* The options about standard input and output. */
#include <string.h>

#include "ompi/tools/mpirun/cli/table.h"

static void set_stdin(const char *name, char **values)
{
    options.stdin_rank = strcmp(values[0], "none") == 0 ? -1 : options_number(name, values[0], 0);
}

static void tag_fully(const char *name, char **values)
{
    options.tags = TAGS_FULL;
}

static void tag_with_rank(const char *name, char **values)
{
    options.tags = TAGS_RANK;
}

const option stream_options[] = {
    {"--tag-output", NULL, "Start each line with [JOB,RANK]<STREAM>:", .apply = tag_fully},
    {"-l -prepend-rank", NULL, "Start each line with [RANK]", .apply = tag_with_rank},
    {"--merge-stderr-to-stdout", NULL, "Send both to standard output",
     .flag = &options.merge_errors},
    {"--stdin", "RANK|none", "Who reads standard input (default: 0)", .apply = set_stdin},
    {0},
};
