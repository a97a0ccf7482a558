/* Opens and closes the components of each framework, by reference count. */
#include "opal/registry/registry.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "opal/registry/plugin.h"
#include "opal/util/hooks.h"
#include "opal/util/paths.h"

typedef struct opal_plugin_list {
    opal_plugin_file **items;
    int count;
} plugin_list;

static struct {
    int references;
    plugin_list open; /* in the order of opening */
    bool widened;
} states[OPAL_FRAMEWORKS];

int opal_registry_holds;

static _Thread_local const opal_plugin_record *inspected; /* by opal_registry_probe() */

static void append(plugin_list *list, opal_plugin_file *plugin)
{
    list->items = opal_resize(list->items, list->count + 1, sizeof *list->items);
    list->items[list->count++] = plugin;
}

static void insert_by_priority(plugin_list *list, opal_plugin_file *plugin)
{
    append(list, plugin);
    int at = list->count - 1;
    for (; at > 0 && list->items[at - 1]->record.priority < plugin->record.priority; at--)
        list->items[at] = list->items[at - 1];
    list->items[at] = plugin;
}

static bool is_open(opal_framework framework, const char *name)
{
    const plugin_list *open = &states[framework].open;
    for (int i = 0; i < open->count; i++)
        if (strcmp(open->items[i]->record.name, name) == 0)
            return true;
    return false;
}

static void report_skipped(const opal_plugin_record *record)
{
    opal_verbose(record->framework, 1, "skips %s (%s): %s.", record->name, record->path,
                 record->verdict.reason);
}

/* An accelerator that the user has not asked for depends on its vendor's library. Without that it
 * is not loaded. With it, it opens unprobed, since the probe would start the program's runtime
 * early. */
static opal_presence presence_of(const opal_plugin_record *record)
{
    if (record->framework != OPAL_ACCELERATOR)
        return OPAL_NO_VENDOR;
    opal_selection selection = opal_selection_of(OPAL_ACCELERATOR);
    bool asked = opal_selection_requires(&selection, record->name) ||
                 !opal_selection_allows(&selection, "null");
    return asked ? OPAL_NO_VENDOR : opal_hooks.vendor_presence(record->name);
}

/* Whether the user allows the plugin and it is not open yet. Network transports that the user has
 * not named are candidates only once the framework is widened. */
static bool is_candidate(const opal_plugin_file *plugin, opal_framework framework)
{
    if (plugin->record.framework != framework)
        return false;
    opal_selection selection = opal_selection_of(framework);
    const char *name = plugin->record.name;
    bool deferred = opal_plugin_is_remote(plugin) && !opal_selection_requires(&selection, name);
    return opal_selection_allows(&selection, name) && deferred == states[framework].widened &&
           !is_open(framework, name);
}

static plugin_list load_candidates(opal_framework framework)
{
    plugin_list candidates = {0};
    opal_plugin_file *plugin;
    for (int i = 0; (plugin = opal_plugin_at(i)); i++) {
        if (!is_candidate(plugin, framework))
            continue;
        if (presence_of(&plugin->record) == OPAL_VENDOR_ABSENT)
            plugin->record.verdict =
                opal_unavailable("it sleeps until the program loads its runtime");
        else if (opal_plugin_load(plugin))
            insert_by_priority(&candidates, plugin);
        else
            report_skipped(&plugin->record);
    }
    return candidates;
}

static bool open_component(opal_plugin_file *plugin)
{
    opal_plugin_record *record = &plugin->record;
    if (!plugin->params.ok)
        record->verdict = plugin->params;
    else if (presence_of(record) == OPAL_VENDOR_LOADED || opal_plugin_probe(plugin))
        opal_plugin_open(plugin);
    if (!record->verdict.ok)
        report_skipped(record);
    return record->verdict.ok;
}

static void enlist(opal_plugin_file *plugin)
{
    const opal_plugin_record *record = &plugin->record;
    append(&states[record->framework].open, plugin);
    opal_verbose(record->framework, 1, "opens %s.", record->name);
    if (*record->verdict.reason)
        opal_verbose(record->framework, 1, "finds for %s: %s.", record->name,
                     record->verdict.reason);
}

/* Opens the best candidate that works, or all that do. Refuses only a bad parameter. */
static opal_verdict open_candidates(opal_framework framework)
{
    opal_verdict verdict = opal_available();
    plugin_list candidates = load_candidates(framework);
    for (int i = 0; i < candidates.count; i++) {
        opal_plugin_file *plugin = candidates.items[i];
        bool wanted = opal_frameworks[framework].local || states[framework].open.count == 0;
        if (verdict.ok)
            verdict = plugin->params;
        if (wanted && open_component(plugin))
            enlist(plugin);
        else
            opal_plugin_unload(plugin);
    }
    free(candidates.items);
    return verdict;
}

static void close_component(const opal_plugin_file *plugin)
{
    if (plugin->component->close)
        plugin->component->close();
    opal_verbose(plugin->record.framework, 1, "closes %s.", plugin->record.name);
}

static void close_components(opal_framework framework)
{
    plugin_list *open = &states[framework].open;
    while (open->count > 0) {
        opal_plugin_file *plugin = open->items[open->count - 1];
        close_component(plugin);
        open->count--;
        opal_plugin_unload(plugin);
    }
    free(open->items);
    open->items = NULL;
    states[framework].widened = false;
}

static opal_verdict explain_required(const opal_plugin_record *record, const char *origin)
{
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    char *library = record->library
                        ? opal_format("Loaded %s (%s). ", record->library, record->library_version)
                        : opal_strdup("");
    opal_verdict verdict = opal_unavailable("cannot use %s \"%s\", which %s requires.\n%.240s.\n"
                                            "%sRun \"ompi_info --probe\" on %s for details.",
                                            opal_frameworks[record->framework].name, record->name,
                                            origin, record->verdict.reason, library, host);
    free(library);
    return verdict;
}

static opal_verdict explain_none(opal_framework framework, const opal_selection *selection)
{
    char reasons[400] = "";
    const opal_plugin_record *record;
    for (int i = 0; (record = opal_registry_record(i)); i++) {
        size_t used = strlen(reasons);
        if (record->framework != framework)
            continue;
        bool allowed = opal_selection_allows(selection, record->name);
        snprintf(reasons + used, sizeof reasons - used, "\n%.40s: %s%.180s.", record->name,
                 allowed ? "" : "excluded by ",
                 allowed ? record->verdict.reason : selection->origin);
    }
    const char *name = opal_frameworks[framework].name;
    if (!*reasons)
        return opal_unavailable("finds no %s plugin in %s.", name, opal_path(OPAL_PLUGINDIR));
    return opal_unavailable("finds no %s component that works.%s\n"
                            "Run \"ompi_info --probe\" for details.",
                            name, reasons);
}

/* Whether what opened is what the user asked for, and enough to run on. */
static opal_verdict check_outcome(opal_framework framework)
{
    const opal_framework_info *info = &opal_frameworks[framework];
    opal_selection selection = opal_selection_of(framework);
    bool enough = states[framework].open.count > 0 || (info->optional && selection.lenient);
    if (enough && (!info->local || selection.lenient))
        return opal_available();
    const opal_plugin_record *record;
    for (int i = 0; (record = opal_registry_record(i)); i++)
        if (record->framework == framework && opal_selection_requires(&selection, record->name) &&
            !is_open(framework, record->name))
            return explain_required(record, selection.origin);
    return enough || info->optional ? opal_available() : explain_none(framework, &selection);
}

/* Releases, in reverse order, the frameworks before `end` that this one needs. */
static void release_needs(opal_framework framework, int end)
{
    while (end-- > 0)
        if (opal_frameworks[framework].needs & 1U << end)
            opal_registry_release(end);
}

static opal_verdict acquire_needs(opal_framework framework)
{
    for (int needed = 0; needed < OPAL_FRAMEWORKS; needed++) {
        if (!(opal_frameworks[framework].needs & 1U << needed))
            continue;
        opal_verdict verdict = opal_registry_acquire(needed);
        if (!verdict.ok) {
            release_needs(framework, needed);
            return verdict;
        }
    }
    return opal_available();
}

static opal_verdict open_framework(opal_framework framework)
{
    opal_verdict verdict = acquire_needs(framework);
    if (!verdict.ok)
        return verdict;
    verdict = opal_selection_check(framework, false);
    if (verdict.ok)
        verdict = open_candidates(framework);
    const opal_framework_info *info = &opal_frameworks[framework];
    if (verdict.ok && info->local && !info->optional && states[framework].open.count == 0) {
        states[framework].widened = true;
        verdict = open_candidates(framework);
    }
    if (verdict.ok)
        verdict = check_outcome(framework);
    if (!verdict.ok) {
        close_components(framework);
        release_needs(framework, OPAL_FRAMEWORKS);
    }
    return verdict;
}

opal_verdict opal_registry_acquire(opal_framework framework)
{
    opal_verdict verdict = opal_params_check();
    opal_registry_holds++;
    if (verdict.ok && states[framework].references == 0)
        verdict = open_framework(framework);
    if (verdict.ok)
        states[framework].references++;
    else
        opal_registry_holds--;
    return verdict;
}

void opal_registry_release(opal_framework framework)
{
    OPAL_ASSERT(states[framework].references > 0 &&
                opal_registry_holds >= states[framework].references);
    if (--states[framework].references == 0) {
        close_components(framework);
        release_needs(framework, OPAL_FRAMEWORKS);
    }
    opal_registry_holds--;
}

static bool beats_open(const opal_plugin_file *plugin)
{
    const plugin_list *open = &states[plugin->record.framework].open;
    return plugin->record.priority > open->items[0]->record.priority;
}

/* Replaces the open component if `plugin` has a higher priority and opens. Returns the one that
 * lost, to be unloaded. The old one stays open until the new one is, because opening may let in
 * other threads. */
static opal_plugin_file *challenge(opal_plugin_file *plugin)
{
    if (!beats_open(plugin) || !open_component(plugin))
        return plugin;
    if (!beats_open(plugin)) { /* another thread has replaced it meanwhile */
        close_component(plugin);
        return plugin;
    }
    plugin_list *open = &states[plugin->record.framework].open;
    opal_plugin_file *old = open->items[--open->count];
    close_component(old);
    enlist(plugin);
    return old;
}

opal_verdict opal_registry_upgrade(opal_framework framework)
{
    opal_verdict verdict = opal_available();
    plugin_list candidates = load_candidates(framework);
    for (int i = 0; i < candidates.count; i++) {
        if (verdict.ok)
            verdict = candidates.items[i]->params;
        opal_plugin_unload(challenge(candidates.items[i]));
    }
    free(candidates.items);
    return verdict;
}

opal_verdict opal_registry_preload(opal_plugin_list **held)
{
    opal_verdict verdict = opal_params_check();
    *held = opal_registry_hold_open();
    opal_plugin_file *plugin;
    for (int i = 0; verdict.ok && (plugin = opal_plugin_at(i)); i++) {
        opal_framework framework = plugin->record.framework;
        if (framework != OPAL_LAUNCH && is_candidate(plugin, framework) &&
            presence_of(&plugin->record) != OPAL_VENDOR_ABSENT && opal_plugin_load(plugin))
            append(*held, plugin);
    }
    return verdict;
}

opal_plugin_list *opal_registry_hold_open(void)
{
    plugin_list *held = opal_alloc(1, sizeof *held);
    opal_registry_holds++;
    for (opal_framework framework = 0; framework < OPAL_FRAMEWORKS; framework++) {
        const plugin_list *open = &states[framework].open;
        for (int i = 0; i < open->count; i++)
            if (opal_plugin_load(open->items[i]))
                append(held, open->items[i]);
    }
    return held;
}

void opal_registry_let_go(opal_plugin_list *held)
{
    while (held->count > 0)
        opal_plugin_unload(held->items[--held->count]);
    opal_registry_holds--;
    free(held->items);
    free(held);
}

void opal_registry_widen(opal_framework framework)
{
    if (states[framework].references == 0 || states[framework].widened)
        return;
    states[framework].widened = true;
    open_candidates(framework);
}

const opal_component *opal_registry_component(opal_framework framework, int index)
{
    const plugin_list *open = &states[framework].open;
    return index < open->count ? open->items[index]->component : NULL;
}

const void *opal_registry_ops(opal_framework framework)
{
    const opal_component *first = opal_registry_component(framework, 0);
    return first ? first->ops : NULL;
}

bool opal_registry_is_asked_for(opal_framework framework, const char *name)
{
    opal_selection selection = opal_selection_of(framework);
    return opal_selection_requires(&selection, name) ||
           (inspected && inspected->framework == framework && !strcmp(inspected->name, name));
}

static void inspect(opal_plugin_file *plugin)
{
    const opal_component *component = plugin->component;
    inspected = &plugin->record;
    if (opal_plugin_probe(plugin) && !component->probe && opal_plugin_open(plugin) &&
        component->close)
        component->close();
    inspected = NULL;
}

void opal_registry_probe(int index)
{
    opal_plugin_file *plugin = opal_plugin_at(index);
    opal_registry_holds++; /* keeps the list of files as it is */
    if (opal_plugin_load(plugin)) {
        plugin->record.verdict = acquire_needs(plugin->record.framework);
        if (plugin->record.verdict.ok) {
            inspect(plugin);
            release_needs(plugin->record.framework, OPAL_FRAMEWORKS);
        }
        opal_plugin_unload(plugin);
    }
    opal_registry_holds--;
}
