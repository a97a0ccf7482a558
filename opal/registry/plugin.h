/* Frameworks, plugin files, and the user's choice among them. Private to opal. */
#ifndef OPAL_REGISTRY_PLUGIN_H
#define OPAL_REGISTRY_PLUGIN_H

#include "opal/registry/registry.h"

typedef struct opal_framework_info {
    const char *name;
    const char *components; /* those of the project, whether or not they were built */
    const char *local;      /* if set, many may open, but by default only this one */
    bool optional;          /* it may have no open component */
    unsigned needs;         /* a bit for each framework that opens first */
} opal_framework_info;

extern const opal_framework_info opal_frameworks[OPAL_FRAMEWORKS];

typedef struct opal_plugin_file {
    opal_plugin_record record;
    int loads;
    void *handle;
    const opal_component *component; /* while it is loaded */
    opal_verdict params;             /* the refusal of a setting of its parameters, if any */
} opal_plugin_file;

/* Lists the plugin files again. With `warn`, reports a user's folder that cannot be read. No plugin
 * may be loaded at the time. */
void opal_plugins_scan(bool warn);

/* The files in the order of the search, then NULL. */
opal_plugin_file *opal_plugin_at(int index);

/* Loads by reference count, or records why not. The first load and the last unload give up the
 * lock, so the registry must be busy. */
bool opal_plugin_load(opal_plugin_file *plugin);
void opal_plugin_unload(opal_plugin_file *plugin);

/* Runs the probe of a loaded plugin and records its verdict. */
bool opal_plugin_probe(opal_plugin_file *plugin);

/* Likewise opens it. */
bool opal_plugin_open(opal_plugin_file *plugin);

/* Whether it is a network transport, which is not loaded without need. */
bool opal_plugin_is_remote(const opal_plugin_file *plugin);

/* What the parameter that is named after a framework asks for. */
typedef struct opal_selection {
    const char *names; /* empty if the user has not chosen */
    const char *origin;
    bool excludes;
    bool lenient; /* set as for Open MPI, where a list means "any of these" */
} opal_selection;

opal_selection opal_selection_of(opal_framework framework);
bool opal_selection_requires(const opal_selection *selection, const char *name);
bool opal_selection_allows(const opal_selection *selection, const char *name);

/* Refuses a choice that names a component which is not there; may warn of excluding one. */
opal_verdict opal_selection_check(opal_framework framework, bool warn);

/* The folders of the user's own plugins. */
extern const char *opal_component_path;

/* Replaces the open component of an acquired framework by a better one, if one works now. Nothing
 * may be using the old one. Threads may call it at once. Refuses only a bad parameter. */
opal_verdict opal_registry_upgrade(opal_framework framework);

/* The references, acquisitions and other uses under way, on all frameworks. While there are any the
 * registry is busy, and the settings and the list of files stay as they are. */
extern int opal_registry_holds;

#endif
