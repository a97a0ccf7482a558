/* Checks the user's settings against the parameters of the core and the plugins. */
#include <stdlib.h>
#include <string.h>

#include "opal/param/setting.h"
#include "opal/param/text.h"
#include "opal/registry/plugin.h"
#include "opal/util/message.h"

enum { MAX_WARNINGS = 10 };

/* Loads a plugin just long enough to learn its parameters and check their settings. */
static void learn_once(opal_plugin_file *plugin, opal_verdict *first)
{
    bool tried = plugin->record.help || !plugin->record.verdict.ok;
    if (tried || !opal_plugin_load(plugin))
        return;
    if (first->ok)
        *first = plugin->params;
    opal_plugin_unload(plugin);
}

static bool belongs_to(const char *name, opal_framework framework, const char *component)
{
    const char *rest = opal_text_after(name, opal_frameworks[framework].name);
    rest = rest && *rest == '_' ? opal_text_after(rest + 1, component) : NULL;
    return rest && *rest == '_';
}

/* One file may serve several installations, some of which lack a component or cannot load it. */
static bool is_for_absent_component(const char *name)
{
    opal_plugin_file *plugin;
    for (int i = 0; (plugin = opal_plugin_at(i)); i++)
        if (plugin->record.help && belongs_to(name, plugin->record.framework, plugin->record.name))
            return false;
    char word[OPAL_WORD_MAX];
    for (opal_framework framework = 0; framework < OPAL_FRAMEWORKS; framework++)
        for (const char *list = opal_frameworks[framework].components;
             opal_words_next(&list, word);)
            if (belongs_to(name, framework, word))
                return true;
    return false;
}

static bool is_known(const char *name)
{
    const opal_param_alias *alias;
    for (int i = 0; (alias = opal_param_alias_at(i)); i++)
        if (strcmp(alias->theirs, name) == 0)
            return true;
    return opal_param_find(name) >= 0;
}

static opal_guess guess_name(const char *name)
{
    opal_guess guess = opal_guess_start(name);
    const opal_param_info *row;
    for (int i = 0; (row = opal_param_at(i)); i++)
        opal_guess_offer(&guess, row->declared.name);
    const opal_param_alias *alias;
    for (int i = 0; (alias = opal_param_alias_at(i)); i++)
        opal_guess_offer(&guess, alias->theirs);
    return guess;
}

/* Open MPI has thousands of names, and many differ from one that we know only in the framework or
 * the component. So a name of that kind counts as misspelt only if it is very near. */
static bool is_slip(const opal_guess *guess)
{
    if (!*guess->best || guess->distance > 2)
        return false;
    if (!opal_is_open_mpi_name(guess->typed))
        return true;
    const char *first_end = strchrnul(guess->best, '_');
    const char *second_end = *first_end ? strchrnul(first_end + 1, '_') : first_end;
    const char *shared_end = guess->distance == 1 ? first_end : second_end;
    return strncmp(guess->typed, guess->best, shared_end - guess->best) == 0;
}

static bool warn_of_name(const opal_setting *setting)
{
    opal_guess guess = guess_name(setting->name);
    if ((setting->foreign || opal_is_open_mpi_name(setting->name)) && !is_slip(&guess))
        return false;
    if (*guess.best)
        opal_warn("ignores the unknown parameter \"%s\" (from %s); did you mean \"%s\"?",
                  setting->name, setting->origin, guess.best);
    else
        opal_warn("ignores the unknown parameter \"%s\" (from %s).\n"
                  "\"ompi_info --all\" lists the parameters.",
                  setting->name, setting->origin);
    return true;
}

/* Loads as little as it can: the plugin that a name points to, and for a suggestion the others
 * that are not network transports. */
static opal_verdict check_names(void)
{
    opal_verdict first = opal_available();
    const opal_setting *setting;
    opal_plugin_file *plugin;
    int warnings = 0;
    for (int s = 0; (setting = opal_setting_at(s)); s++) {
        const char *name = setting->name;
        if (is_known(name) || opal_is_retired_name(name))
            continue;
        for (int i = 0; (plugin = opal_plugin_at(i)); i++)
            if (belongs_to(name, plugin->record.framework, plugin->record.name))
                learn_once(plugin, &first);
        if (is_known(name) || setting->aliased || is_for_absent_component(name))
            continue;
        for (int i = 0; !opal_is_open_mpi_name(name) && (plugin = opal_plugin_at(i)); i++)
            if (!opal_plugin_is_remote(plugin))
                learn_once(plugin, &first);
        if (warnings < MAX_WARNINGS && !is_known(name))
            warnings += warn_of_name(setting);
    }
    return first;
}

opal_verdict opal_params_check(void)
{
    if (opal_registry_holds)
        return opal_available();
    opal_verdict files = opal_settings_read(), values = opal_params_apply();
    opal_verdict verdict = files.ok ? values : files;
    bool warn = !opal_settings_quiet();
    opal_plugins_scan(warn);
    for (opal_framework framework = 0; verdict.ok && framework < OPAL_FRAMEWORKS; framework++)
        verdict = opal_selection_check(framework, warn);
    opal_registry_holds++;
    if (verdict.ok && warn)
        verdict = check_names();
    opal_registry_holds--;
    return verdict;
}

opal_verdict opal_params_discover(void)
{
    opal_verdict first = opal_params_check();
    opal_plugin_file *plugin;
    opal_registry_holds++;
    for (int i = 0; (plugin = opal_plugin_at(i)); i++)
        learn_once(plugin, &first);
    opal_registry_holds--;
    return first;
}
