/* The options about how other hosts are reached, and those by which mpirun starts itself. */
#include "ompi/tools/mpirun/cli/table.h"

const option launch_options[] = {
    {"-launcher-exec -bootstrap-exec", "PROGRAM", "Reach hosts with this, not with ssh",
     .same_as = "--mca launch_agent %s"},
    {"-prefix -launcher -bootstrap", "VALUE", .help = NULL},
    {"--serve", .flag = &options.serve},
    {"--relay", .flag = &options.relay},
    {"--parent", "PORT", .text = &options.parent},
    {"--words", "N", .number = &options.literal_words},
    {0},
};
