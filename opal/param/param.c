/* The parameter table: copies of the declarations, and the value of each. */
#include "opal/param/param.h"

#include <stdlib.h>
#include <string.h>

#include "opal/param/setting.h"
#include "opal/param/text.h"
#include "opal/util/message.h"

static opal_param_info **rows;
static int row_count;

const opal_param_info *opal_param_at(int index)
{
    return index >= 0 && index < row_count ? rows[index] : NULL;
}

int opal_param_find(const char *name)
{
    for (int index = 0; index < row_count; index++)
        if (strcmp(rows[index]->declared.name, name) == 0)
            return index;
    return -1;
}

static void store(const opal_param_info *row)
{
    void *value = row->declared.value;
    if (!value)
        return;
    if (row->declared.type == OPAL_PARAM_BOOL)
        *(bool *)value = row->number;
    else if (row->declared.type == OPAL_PARAM_CHOICE)
        *(int *)value = row->number;
    else if (row->declared.type == OPAL_PARAM_TEXT)
        *(const char **)value = row->text;
    else
        *(int64_t *)value = row->number;
}

static opal_verdict refuse(const opal_param *param, const opal_setting *setting)
{
    char *valid = opal_param_valid_values(param);
    opal_verdict verdict =
        opal_unavailable("cannot set %s to \"%.60s\" (from %s).\nValid values: %s.", param->name,
                         setting->value, setting->origin, valid);
    free(valid);
    return verdict;
}

/* An empty value stands for the default, unless the parameter is a text. */
static opal_verdict assign(opal_param_info *row, const opal_setting *setting)
{
    const opal_param *param = &row->declared;
    char *text;
    if (param->type == OPAL_PARAM_TEXT) {
        text = param->choices ? opal_words_tidy(setting->value) : opal_strdup(setting->value);
    } else {
        int64_t number;
        if (!opal_param_parse(param, *setting->value ? setting->value : param->fallback, &number))
            return refuse(param, setting);
        /* A number that suits Open MPI may be out of our range, through no fault of the user's. */
        if (number != opal_param_clamp(param, number) && !setting->aliased)
            return refuse(param, setting);
        row->number = opal_param_clamp(param, number);
        text = opal_param_format(param, row->number);
    }
    opal_text_replace((char **)&row->text, text);
    free(text);
    row->source = setting->source;
    opal_text_replace((char **)&row->origin, setting->origin);
    return opal_available();
}

static opal_verdict assign_default(opal_param_info *row)
{
    return assign(row, &(opal_setting){.value = (char *)row->declared.fallback, .origin = ""});
}

static opal_verdict apply(opal_param_info *row)
{
    opal_verdict verdict = opal_available();
    if (row->source != OPAL_SOURCE_PROGRAM) {
        const opal_setting *setting = opal_setting_find(row->declared.name);
        verdict = setting ? assign(row, setting) : assign_default(row);
        if (!verdict.ok)
            assign_default(row);
    }
    store(row);
    return verdict;
}

static const char *copy(const char *text)
{
    return text ? opal_strdup(text) : NULL;
}

static opal_param_info *add_row(const opal_param *param, const char *framework,
                                const char *component)
{
    opal_param_info *row = opal_alloc(1, sizeof *row);
    row->declared = *param;
    row->declared.name = copy(param->name);
    row->declared.fallback = copy(param->fallback ? param->fallback : "");
    row->declared.choices = copy(param->choices);
    row->declared.unit = copy(param->unit);
    row->declared.help = copy(param->help ? param->help : "");
    row->framework = copy(framework);
    row->component = copy(component);
    row->text = copy("");
    row->origin = copy("");
    rows = opal_resize(rows, row_count + 1, sizeof *rows);
    return rows[row_count++] = row;
}

void opal_param_declare_core(const opal_param *params)
{
    for (; params->name; params++) {
        opal_verdict verdict = apply(add_row(params, NULL, NULL));
        if (!verdict.ok)
            opal_fatal("%s", verdict.reason);
    }
}

opal_verdict opal_params_apply(void)
{
    opal_verdict first = opal_available();
    for (int index = 0; index < row_count; index++) {
        opal_verdict verdict = apply(rows[index]);
        if (first.ok)
            first = verdict;
    }
    return first;
}

opal_verdict opal_params_bind(const opal_param *params, const char *framework,
                              const char *component)
{
    opal_verdict first = opal_available();
    for (; params && params->name; params++) {
        int index = opal_param_find(params->name);
        opal_param_info *row = index >= 0 ? rows[index] : add_row(params, framework, component);
        if (index >= 0 && (row->declared.value || row->declared.type != params->type))
            return opal_unavailable("cannot use %s \"%s\", which declares the parameter %s again.",
                                    framework, component, params->name);
        row->declared.value = params->value;
        opal_verdict verdict = apply(row);
        if (first.ok)
            first = verdict;
    }
    return first;
}

void opal_params_unbind(const opal_param *params)
{
    for (; params && params->name; params++) {
        int index = opal_param_find(params->name);
        if (index >= 0 && rows[index]->declared.value == params->value)
            rows[index]->declared.value = NULL;
    }
}

unsigned opal_param_writes;

opal_verdict opal_param_write(int index, const char *text)
{
    opal_param_writes++;
    opal_param_info *row = rows[index];
    opal_setting setting = {
        .value = (char *)text, .origin = "the program", .source = OPAL_SOURCE_PROGRAM};
    opal_verdict verdict = assign(row, &setting);
    /* An open component has sized its memory by its numbers, but its old text has been freed. */
    if (!row->component || row->declared.type == OPAL_PARAM_TEXT)
        store(row);
    return verdict;
}
