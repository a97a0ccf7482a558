/* Settings: what the user wrote, and how it reaches the parameter table. Only mpirun uses
 * them from outside opal. */
#ifndef OPAL_PARAM_SETTING_H
#define OPAL_PARAM_SETTING_H

#include "opal/param/param.h"

typedef struct opal_setting {
    char *name, *value;
    char *origin; /* such as "--mca btl", "SONDE_MCA_btl" or "btl at line 3 of FILE" */
    opal_param_source source;
    bool foreign; /* from a variable or a file that Open MPI reads too */
    bool aliased; /* translated from one of Open MPI's names */
} opal_setting;

/* Forgets the settings and reads them again. A file that is refused adds nothing. */
opal_verdict opal_settings_read(void);

/* The same for mpirun, which looks for its own settings before the registry reads them. That
 * reading will report any fault. */
OPAL_API void opal_settings_read_early(void);

/* The settings in the order of reading, then NULL. Adding one invalidates the pointers. */
const opal_setting *opal_setting_at(int index);

/* The setting that takes effect for a name, or NULL. */
OPAL_API const opal_setting *opal_setting_find(const char *name);

/* Whether `a` takes precedence over `b`. */
bool opal_setting_beats(const opal_setting *a, const opal_setting *b);

/* Adds a copy. Among settings of equal precedence, the last one wins. */
void opal_setting_add(const opal_setting *setting);

/* Whether a warning about the settings would repeat one that the user has seen. */
bool opal_settings_quiet(void);

/* Adds a setting of ours for those under Open MPI's names. */
void opal_aliases_translate(void);
void opal_network_aliases_translate(void); /* after the other */

/* Whether Open MPI has parameters that begin like this name. */
bool opal_is_open_mpi_name(const char *name);

/* Whether a parameter of an earlier release asked for what is now always done. */
bool opal_is_retired_name(const char *name);

/* Gives every row of the table its setting, or its default. Returns the first refusal. */
opal_verdict opal_params_apply(void);

/* Adds a plugin's parameters to the table and stores their values, until they are unbound. */
opal_verdict opal_params_bind(const opal_param *params, const char *framework,
                              const char *component);
void opal_params_unbind(const opal_param *params);

#endif
