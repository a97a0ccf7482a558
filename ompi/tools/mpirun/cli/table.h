/* The table of options, in a part for each subject, and what their handlers share. Private to
 * this folder. Open MPI's, MPICH's, Intel MPI's and the standard's spellings all stand in it. */
#ifndef OMPI_TOOLS_MPIRUN_CLI_TABLE_H
#define OMPI_TOOLS_MPIRUN_CLI_TABLE_H

#include "ompi/tools/mpirun/cli/options.h"

typedef struct option {
    /* Separated by spaces; the first is the usual one. Dashes and underscores do not count when
     * they are matched. NULL ends a part. */
    const char *names;
    const char *values; /* a word for each value that follows, or NULL */
    const char *help;   /* NULL: accepted, but not listed */

    /* At most one of these says what it does. With none, it asks for what is always so. */
    void (*apply)(const char *name, char **values); /* they last until exit */
    bool *flag;
    int *number; /* from 1 up */
    const char **text;
    const char *same_as; /* other options, in which "%s" stands for the value */
    const char *ignored; /* a warning follows, with this reason and way out */
    const char *refused; /* likewise, but the job does not start */

    bool joins_values;                  /* NAME=VALUE may stand for both */
    bool job_wide;                      /* programs cannot differ in it */
    bool (*is_value)(const char *word); /* if set, the value is optional, and this recognises it */
} option;

extern const option program_options[], environment_options[], host_options[], placement_options[],
    stream_options[], launch_options[], job_options[];

/* The program that options now apply to. */
job_app *options_app(void);

/* The index of a word among those that `choices` separates with ", ", or else a refusal. */
int options_choose(const char *name, const char *word, const char *choices);

/* Refuses the option unless the verdict is good. The reason continues the option's name. */
void options_check(const char *name, opal_verdict verdict);

/* Says once that something has no effect, and why, in sentences with no last full stop. */
void options_ignore(const char *what, const char *reason);

/* Applies options such as "--map-by ppr:%s:numa", with `value` for the "%s". */
void options_apply(const char *words, const char *value);

/* Reads options and programs. The words must last until exit. */
void options_read_words(char **words);

/* Where the options that are being read come from. */
typedef struct option_source {
    const char *origin; /* for messages, such as "line 3 of FILE"; NULL on the command line */
    bool is_default;    /* they yield to the command line's */
} option_source;

extern option_source options_source;

/* Whether the command line has the option, under any of its names. */
bool options_has(const char *name);

/* A copy that lasts until exit. */
char *options_keep(const char *text);

/* files.c */
void read_application_file(const char *name, char **values);
const char *last_application_file(void);
void add_tune_files(const char *name, char **values);
bool read_tune_files(void); /* returns whether there are any */

/* settings.c: applies the parameters, variables and files that stand for options. */
void read_settings(void);

/* intel_pinning.c */
void read_intel_pinning(void);
void set_intel_binding(const char *name, char **words);

/* placement_options.c: checks that they go together. */
void placement_finish(void);

/* program_options.c: works the rest of its options into the plan. */
void programs_finish(void);

/* environment_options.c */
const char *environment_value(const char *name); /* as the first program will see it, or NULL */
void environment_export_parameters(void);        /* from -x and -genv to our own environment */
void environment_finish(void);                   /* fills in the plan's */

#endif
