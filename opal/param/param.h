/* Run-time parameters. One declaration serves the environment, the files, --mca, ompi_info, MPI_T
 * and the reference page. Callers hold the lock (opal/progress/lock.h), or are the only thread. */
#ifndef OPAL_PARAM_PARAM_H
#define OPAL_PARAM_PARAM_H

#include "opal/util/base.h"

typedef struct opal_verdict {
    bool ok;
    char reason[512]; /* why not; may describe what was found when ok */
} opal_verdict;

OPAL_API opal_verdict opal_available(void);
OPAL_API opal_verdict opal_unavailable(const char *format, ...) OPAL_PRINTF(1, 2);

typedef enum opal_param_type {
    OPAL_PARAM_BOOL,   /* bool */
    OPAL_PARAM_INT,    /* int64_t */
    OPAL_PARAM_SIZE,   /* int64_t bytes; takes K, M and G */
    OPAL_PARAM_CHOICE, /* int: an index into choices */
    OPAL_PARAM_TEXT,   /* const char *, never NULL, owned by the parameter table */
} opal_param_type;

typedef struct opal_param {
    const char *name; /* in full, such as "transport_shm_ring_size"; NULL ends an array */
    opal_param_type type;
    void *value;          /* where the value is stored */
    const char *fallback; /* the default, as a user would write it */
    const char *choices;  /* comma-separated; a text that has them is a list of names */
    int64_t min, max;     /* both 0: any value that is not negative */
    const char *unit;     /* of an OPAL_PARAM_INT, if it has one */
    int level;            /* 1 to 9: user, tuner and developer, each basic, detailed and all */
    const char *help;
} opal_param;

/* Declares an array of the core's parameters, at file scope. They hold their defaults from the
 * start, and the user's settings once the first framework is acquired. A component names its
 * array in OPAL_COMPONENT instead. */
#define OPAL_CORE_PARAMS(array)                                                                    \
    __attribute__((constructor)) static void declare_##array(void)                                 \
    {                                                                                              \
        opal_param_declare_core(array);                                                            \
    }

void opal_param_declare_core(const opal_param *params);

/* Where a value came from. A later source beats an earlier one. */
typedef enum opal_param_source {
    OPAL_SOURCE_DEFAULT,
    OPAL_SOURCE_SYSTEM_FILE,
    OPAL_SOURCE_USER_FILE,
    OPAL_SOURCE_ENVIRONMENT,
    OPAL_SOURCE_COMMAND_LINE,
    OPAL_SOURCE_PROGRAM, /* opal_param_write() */
} opal_param_source;

/* A row of the parameter table. The row, its index and its declaration last until exit, whether or
 * not its plugin is loaded; `text` and `origin` last until the value changes. */
typedef struct opal_param_info {
    opal_param declared;   /* a copy, whose `value` is NULL while the plugin is not loaded */
    const char *framework; /* both NULL for a parameter of the core */
    const char *component;
    const char *text; /* the value, as a user would write it */
    int64_t number;   /* the value, unless it is an OPAL_PARAM_TEXT */
    opal_param_source source;
    const char *origin; /* the variable, option or file and line that set it, or "" */
} opal_param_info;

/* The rows, then NULL. */
OPAL_API const opal_param_info *opal_param_at(int index);

/* The index of a row, or -1. */
OPAL_API int opal_param_find(const char *name);

/* Sets a value over all other sources, or refuses it. The core sees it at once; a plugin sees a
 * text at once, and a number when it is next loaded. */
OPAL_API opal_verdict opal_param_write(int index, const char *text);

/* Counts those calls, for code that keeps what it has worked out from parameters. */
extern OPAL_NEAR unsigned opal_param_writes;

/* Describes the values that a parameter takes, in a text that the caller frees. */
OPAL_API char *opal_param_valid_values(const opal_param *param);

/* One of Open MPI's names for a parameter of ours. */
typedef struct opal_param_alias {
    const char *theirs, *ours;
} opal_param_alias;

/* The aliases, then NULL. */
OPAL_API const opal_param_alias *opal_param_alias_at(int index);

/* What a component of one of Open MPI's frameworks is called in a framework of ours, or NULL if the
 * one framework has nothing to do with the other. A name that we do not know comes back as it is.
 */
OPAL_API const char *opal_param_alias_component(const char *their_framework,
                                                const char *their_component,
                                                const char *our_framework);

/* Puts the option "--mca NAME VALUE" in the environment, for this process and those it starts. */
OPAL_API void opal_param_export(const char *name, const char *value);

#endif
