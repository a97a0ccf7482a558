/* The table of frameworks, their parameters, and the user's choice of components. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "opal/param/setting.h"
#include "opal/param/text.h"
#include "opal/registry/plugin.h"
#include "opal/util/message.h"

const opal_framework_info opal_frameworks[OPAL_FRAMEWORKS] = {
    [OPAL_PM] = {.name = "pm", .components = "pmix,pmi,singleton"},
    [OPAL_SHMEM] = {.name = "shmem", .components = "memfd,file"},
    [OPAL_SMSC] = {.name = "smsc", .components = "cma", .optional = true},
    [OPAL_ACCELERATOR] = {.name = "accelerator", .components = "cuda,rocm,null"},
    [OPAL_TRANSPORT] = {.name = "transport",
                        .components = "shm,tcp,ofi,ucx,verbs",
                        .local = "shm",
                        .needs = 1 << OPAL_PM | 1 << OPAL_SHMEM | 1 << OPAL_SMSC},
    [OPAL_LAUNCH] = {.name = "launch",
                     .components = "local,flux,slurm,pbs,lsf,gridengine,ssh,prrte,hydra",
                     .local = "local"},
    [OPAL_COLL] = {.name = "coll", .components = "ucc,nccl", .local = "none", .optional = true},
};

const char *opal_component_path;
static const char *choices[OPAL_FRAMEWORKS];
static int64_t verbosity[OPAL_FRAMEWORKS];

static const opal_param params[] = {
    {.name = "component_path",
     .type = OPAL_PARAM_TEXT,
     .value = &opal_component_path,
     .fallback = "",
     .level = 7,
     .help = "Folders of plugins to search before the installation's, with colons between them"},
    {0},
};
OPAL_CORE_PARAMS(params)

static void declare_framework(opal_framework framework)
{
    const opal_framework_info *info = &opal_frameworks[framework];
    char *verbose_name = opal_format("%s_base_verbose", info->name);
    opal_param_declare_core((opal_param[]){
        {.name = info->name,
         .type = OPAL_PARAM_TEXT,
         .value = &choices[framework],
         .fallback = "",
         .choices = info->components,
         .level = 2,
         .help = "The components to use (a,b) or to leave out (^a,b); by default, the best"},
        {.name = verbose_name,
         .type = OPAL_PARAM_INT,
         .value = &verbosity[framework],
         .fallback = "0",
         .level = 8,
         .help = "From 1 up, prints which components are opened, closed or skipped, and why"},
        {0},
    });
    free(verbose_name);
}

__attribute__((constructor)) static void declare_frameworks(void)
{
    for (opal_framework framework = 0; framework < OPAL_FRAMEWORKS; framework++)
        declare_framework(framework);
}

const char *opal_framework_name(opal_framework framework)
{
    return opal_frameworks[framework].name;
}

void opal_verbose(opal_framework framework, int level, const char *format, ...)
{
    if (verbosity[framework] < level)
        return;
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    opal_warn("[%s] %s", opal_frameworks[framework].name, text);
}

opal_selection opal_selection_of(opal_framework framework)
{
    const opal_framework_info *info = &opal_frameworks[framework];
    const opal_param_info *row = opal_param_at(opal_param_find(info->name));
    const opal_setting *setting = opal_setting_find(info->name);
    opal_selection selection = {.names = row->text, .origin = row->origin};
    selection.lenient =
        row->source != OPAL_SOURCE_PROGRAM && setting && (setting->aliased || setting->foreign);
    selection.excludes = selection.names[0] == '^';
    selection.names += selection.excludes;
    return selection;
}

static bool lists(const opal_selection *selection, const char *name)
{
    return opal_words_find(selection->names, name) >= 0;
}

bool opal_selection_requires(const opal_selection *selection, const char *name)
{
    return !selection->excludes && lists(selection, name);
}

bool opal_selection_allows(const opal_selection *selection, const char *name)
{
    return !*selection->names || lists(selection, name) != selection->excludes;
}

static char *installed_components(opal_framework framework)
{
    char *names = opal_strdup("");
    const opal_plugin_record *record;
    for (int i = 0; (record = opal_registry_record(i)); i++)
        if (record->framework == framework)
            opal_words_add(&names, record->name);
    return names;
}

static opal_verdict refuse_name(opal_framework framework, const char *name, const char *installed)
{
    const opal_framework_info *info = &opal_frameworks[framework];
    char word[OPAL_WORD_MAX], hint[2 * OPAL_WORD_MAX] = "There is no such component.";
    opal_guess guess = opal_guess_start(name);
    for (const char *list = installed; opal_words_next(&list, word);)
        opal_guess_offer(&guess, word);
    if (name[0] == '^')
        strcpy(hint, "A list either selects (a,b) or excludes (^a,b); it cannot do both.");
    else if (opal_words_find(info->components, name) >= 0)
        strcpy(hint, "It is not part of this installation.");
    else if (*guess.best)
        sprintf(hint, "There is no such component; did you mean \"%s\"?", guess.best);
    return opal_unavailable("cannot use %s \"%s\", which %s requires.\n%s\nValid values: %s.",
                            info->name, name, opal_selection_of(framework).origin, hint,
                            *installed ? installed : "none is installed");
}

static opal_verdict check_included(opal_framework framework, const opal_selection *selection,
                                   const char *installed)
{
    const opal_framework_info *info = &opal_frameworks[framework];
    opal_verdict none_installed = opal_available();
    bool any_installed = false;
    char word[OPAL_WORD_MAX];
    for (const char *list = selection->names; opal_words_next(&list, word);) {
        if (opal_words_find(installed, word) >= 0 || (info->optional && !strcmp(word, "none")))
            any_installed = true;
        else if (selection->lenient && opal_words_find(info->components, word) >= 0)
            none_installed = refuse_name(framework, word, installed);
        else
            return refuse_name(framework, word, installed);
    }
    return any_installed ? opal_available() : none_installed;
}

/* Excluding an unknown component does no harm, but may be a typing error. */
static void check_excluded(opal_framework framework, const opal_selection *selection,
                           const char *installed)
{
    const opal_framework_info *info = &opal_frameworks[framework];
    char word[OPAL_WORD_MAX];
    for (const char *list = selection->names; opal_words_next(&list, word);) {
        if (opal_words_find(installed, word) < 0 && opal_words_find(info->components, word) < 0)
            opal_warn("has no %s \"%s\" to exclude (from %s).\nValid values: %s.", info->name, word,
                      selection->origin, installed);
    }
}

opal_verdict opal_selection_check(opal_framework framework, bool warn)
{
    opal_selection selection = opal_selection_of(framework);
    opal_verdict verdict = opal_available();
    if (!*selection.names)
        return verdict;
    char *installed = installed_components(framework);
    if (!selection.excludes)
        verdict = check_included(framework, &selection, installed);
    else if (warn && !selection.lenient)
        check_excluded(framework, &selection, installed);
    free(installed);
    return verdict;
}
