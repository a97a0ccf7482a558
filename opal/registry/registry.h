/* The registry: the only way to a component. It loads, probes, opens, closes and unloads plugins,
 * by reference count on their framework. Callers hold the lock, or are the only thread. Loading and
 * unloading give up the lock, and callers ensure that only one thread at a time opens or closes a
 * framework. */
#ifndef OPAL_REGISTRY_REGISTRY_H
#define OPAL_REGISTRY_REGISTRY_H

#include "opal/param/param.h"

/* Changes with any interface that a plugin sees. */
#define OPAL_PLUGIN_VERSION 2

typedef enum opal_framework {
    OPAL_PM,          /* the best one opens */
    OPAL_SHMEM,       /* the best one opens */
    OPAL_SMSC,        /* the best one opens, if there is any */
    OPAL_ACCELERATOR, /* the best one opens */
    OPAL_TRANSPORT,   /* all open; needs pm, shmem and smsc */
    OPAL_LAUNCH,      /* the best one opens */
    OPAL_COLL,        /* all may open, and the first serves */
    OPAL_FRAMEWORKS
} opal_framework;

typedef struct opal_component {
    uint32_t version; /* first, in every version */
    const char *framework, *name, *help;
    int priority;                /* the highest wins */
    const opal_param *params;    /* set before the probe runs */
    opal_verdict (*probe)(void); /* does the job in small; prints and keeps nothing. Optional:
                                    without one, opening is the probe */
    opal_verdict (*open)(void);  /* optional; undoes its own work if it fails */
    void (*close)(void);         /* optional; runs once for each open that succeeded */
    const void *ops;             /* the framework's opal_FRAMEWORK_ops */
} opal_component;

/* Defines the one symbol that the plugin mca_FRAMEWORK_COMPONENT.so exports. */
#define OPAL_COMPONENT(framework_, name_, ...)                                                     \
    OPAL_API const opal_component opal_plugin = {                                                  \
        .version = OPAL_PLUGIN_VERSION, .framework = #framework_, .name = #name_, __VA_ARGS__}

/* Reads the environment and the files, and refuses a bad value with a reason for opal_fatal().
 * Warns of unknown names once in a process, and not at all in a rank whose launcher has done so.
 * The first acquisition of a framework calls it, and it does nothing while one is held. */
OPAL_API opal_verdict opal_params_check(void);

/* Adds the parameters of every plugin to the table, by loading each for a moment. The verdict is
 * that of opal_params_check(); a parameter with a bad value keeps its default. */
OPAL_API opal_verdict opal_params_discover(void);

/* Takes a reference on a framework and on those that it needs. A failure leaves no reference, and
 * its reason is a message for the user: a bad parameter, or no component that works. */
OPAL_API opal_verdict opal_registry_acquire(opal_framework framework);
OPAL_API void opal_registry_release(opal_framework framework);

/* For a caller that must not wait for the loader while it acquires or releases frameworks. These
 * keep plugins loaded until opal_registry_let_go(): those that MPI would try at its start, or the
 * open ones. Preloading refuses a bad parameter, and stores a list even then. */
typedef struct opal_plugin_list opal_plugin_list;
opal_verdict opal_registry_preload(opal_plugin_list **held);
opal_plugin_list *opal_registry_hold_open(void);
void opal_registry_let_go(opal_plugin_list *held);

/* Network transports are not loaded unless the user names them, until this asks for them. They then
 * stay open as long as the framework does, and take the next indices. */
OPAL_API void opal_registry_widen(opal_framework framework);

/* The open components of an acquired framework, then NULL. */
OPAL_API const opal_component *opal_registry_component(opal_framework framework, int index);

/* The operations of the first open component, or NULL. Never keep them past the release. */
OPAL_API const void *opal_registry_ops(opal_framework framework);

/* Whether the user has named a component, or a tool is probing it. One that is useful on few hosts
 * may otherwise refuse before it loads anything costly. */
OPAL_API bool opal_registry_is_asked_for(opal_framework framework, const char *name);

/* For a probe: records the third-party library that defines `symbol`, and its version, for
 * ompi_info and for error messages. Call it first, so that a failure names the library too. */
OPAL_API void opal_registry_note_library(const void *symbol, const char *version);

/* Prints a line if the parameter FRAMEWORK_base_verbose is at least `level`. */
OPAL_API void opal_verbose(opal_framework framework, int level, const char *format, ...)
    OPAL_PRINTF(3, 4);

OPAL_API const char *opal_framework_name(opal_framework framework);

/* For the registry: whether the process has loaded the vendor's library that a component needs. */
typedef enum opal_presence { OPAL_NO_VENDOR, OPAL_VENDOR_ABSENT, OPAL_VENDOR_LOADED } opal_presence;

/* What is on record about one plugin file. */
typedef struct opal_plugin_record {
    opal_framework framework;
    char *name, *path;
    char *help;                      /* NULL until it has been loaded */
    int priority;                    /* likewise */
    opal_verdict verdict;            /* of the last attempt to load, probe or open it */
    char *library, *library_version; /* from opal_registry_note_library(), or NULL */
} opal_plugin_record;

/* The plugin files in the order of the search, then NULL. A record lasts until the next
 * opal_params_check() with no framework held. */
OPAL_API const opal_plugin_record *opal_registry_record(int index);

/* Runs the probe of a plugin that is not open, whatever is selected, and updates its record. */
OPAL_API void opal_registry_probe(int index);

#endif
