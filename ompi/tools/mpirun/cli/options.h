/* mpirun's command line. table.h says how to add an option. */
#ifndef OMPI_TOOLS_MPIRUN_CLI_OPTIONS_H
#define OMPI_TOOLS_MPIRUN_CLI_OPTIONS_H

#include "ompi/tools/mpirun/placement/plan.h"
#include "ompi/tools/mpirun/placement/policy.h"

/* Patterns are Hydra's, with further letters of our own: see stdio/output.c. */
typedef struct output_settings {
    enum { TAG_NONE, TAG_FULL, TAG_DETAILED, TAG_RANK_AND_STREAM, TAG_RANK } tag;
    bool timestamp, merged, raw;
    const char *prefix;   /* a pattern, or NULL */
    const char *files[2]; /* likewise, for standard output and error */
    bool copy;            /* what goes to a file is printed too */
} output_settings;

typedef struct mpirun_options {
    job_plan plan;
    placement_policy placement;
    int universe_size; /* 0 until the placement fills it in */

    int timeout; /* in seconds, or 0 */
    bool fault_tolerant, verbose;

    /* stream_options.c */
    int stdin_rank; /* or STDIN_NONE or STDIN_ALL */
    output_settings output;

    /* launch_options.c */
    bool serve; /* there is no plan: we spawn for the process that started us */
} mpirun_options;

extern mpirun_options options;

/* Fills in `options` and puts parameters into the environment, or exits with one line. */
void options_read(char **arguments);

/* Prints a line about the command line, or about a line of an application file, and exits. */
_Noreturn void options_refuse(const char *format, ...) OPAL_PRINTF(1, 2);

/* A whole number from `least` up, or else a refusal that names `what`. */
int options_number(const char *what, const char *text, int least);

#endif
