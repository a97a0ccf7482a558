/* Intel MPI's pinning, from its I_MPI_PIN variables or its option -binding, as options of ours. */
#include <stdlib.h>
#include <string.h>

#include "ompi/tools/mpirun/cli/table.h"
#include "opal/param/text.h"
#include "opal/pmi/wire.h"

typedef enum property { PIN, CELL, LIST, DOMAIN, ORDER, PROPERTIES } property;

#define KEYS "pin, cell, map, domain, order" /* of -binding */
static const char *const variables[PROPERTIES] = {"I_MPI_PIN", "I_MPI_PIN_CELL",
                                                  "I_MPI_PIN_PROCESSOR_LIST", "I_MPI_PIN_DOMAIN",
                                                  "I_MPI_PIN_ORDER"};

static bool is(const char *word, const char *names)
{
    return word && opal_words_find(names, word) >= 0;
}

/* Turns "[f,f0]" into "user:0+1+2+3,4+5+6+7". */
static bool apply_masks(const char *text)
{
    texts masks = {0};
    texts_split(&masks, text, "[], ");
    char *sets = opal_strdup("");
    bool sound = masks.count > 0;
    for (size_t i = 0; sound && i < masks.count; i++) {
        const char *digits = masks.items[i] + (strncasecmp(masks.items[i], "0x", 2) == 0 ? 2 : 0);
        size_t length = strlen(digits);
        const char *separator = i > 0 ? "," : "";
        sound = strspn(digits, "0123456789abcdefABCDEF") == length && length <= CPUS_MAX / 4;
        for (size_t cpu = 0; sound && cpu < 4 * length; cpu++) {
            long digit = strtol((char[]){digits[length - 1 - cpu / 4], '\0'}, NULL, 16);
            if (digit >> cpu % 4 & 1) {
                char *longer = opal_format("%s%s%zu", sets, separator, cpu);
                free(sets);
                sets = longer;
                separator = "+";
            }
        }
        sound &= *separator == '+';
    }
    if (sound)
        options_apply("--bind-to user:%s", sets);
    free(sets);
    texts_free(&masks);
    return sound;
}

/* Each of these returns whether it could follow the value. */

static bool apply_order(const char *order)
{
    if (is(order, "scatter"))
        options_apply("--map-by package", NULL);
    return is(order, "scatter,compact,bunch,spread,range,platform");
}

/* A size counts hardware threads, unless the cell is a core. */
static bool apply_domain(char *domain, const char *cell)
{
    if (*domain == '[')
        return apply_masks(domain);
    char *layout = domain;
    strsep(&layout, ":");
    const char *size = is(domain, "omp") ? environment_value("OMP_NUM_THREADS") : domain;
    char *threads = size ? opal_format("%.*s", (int)strcspn(size, ","), size) : NULL;
    bool is_size = opal_pmi_integer(threads, 0) > 0;
    if (is_size)
        options_apply(is(cell, "core") ? "--map-by :PE=%s:OVERLOAD"
                                       : "--map-by :PE=%s:OVERLOAD:HWTCPUS",
                      threads);
    free(threads);
    if (is(domain, "core,socket,numa,node,cache,cache1,cache2,cache3"))
        options_apply("--bind-to %s", domain);
    else if (is(domain, "sock"))
        options_apply("--bind-to package", NULL);
    else if (is(domain, "cell"))
        options_apply("--bind-to %s", is(cell, "core") ? "core" : "hwthread");
    else if (!is_size && !is(domain, "auto,omp"))
        return false;
    return !layout || is(layout, "compact,platform");
}

static bool apply_list(char *list, const char *cell)
{
    if (*list == '[')
        return apply_masks(list);
    if (policy_is_list(list, ",")) {
        options_apply("--cpu-list %s --bind-to cpu-list:ordered", list);
        return true;
    }
    char *order = strstr(list, "map=");
    order = order ? order + strlen("map=") : NULL;
    const char *set = is(list, "scatter,bunch,spread") ? "" : strsep(&list, ":");
    if (is(set, "allsocks"))
        options_apply("--bind-to package", NULL);
    else if (is(set, "all") || is(cell, "unit"))
        options_apply("--bind-to hwthread", NULL);
    else if (is(set, "allcores") || !*set || order)
        options_apply("--bind-to core", NULL);
    else
        return false;
    return order || list ? apply_order(order ? order : list) : true;
}

/* As there, a domain takes the place of a list. */
static void apply_pinning(const char *const *values, const char *const *names)
{
    if (is(values[PIN], "0,no,off,disable")) {
        options_apply("--bind-to none", NULL);
        return;
    }
    property shape = values[DOMAIN] ? DOMAIN : LIST;
    char *copy = values[shape] ? opal_strdup(values[shape]) : NULL;
    static const char way_out[] = "Sonde has no such pinning. Use --map-by and --bind-to";
    if (copy &&
        !(shape == DOMAIN ? apply_domain(copy, values[CELL]) : apply_list(copy, values[CELL])))
        options_ignore(names[shape], way_out);
    free(copy);
    if (values[ORDER] && !apply_order(values[ORDER]))
        options_ignore(names[ORDER], way_out);
}

void read_intel_pinning(void)
{
    const placement_policy *given = &options.placement;
    if (options_has("--bind-to") || options_has("--map-by") || given->cpus_per_rank ||
        given->cpu_list || given->cpu_set)
        return;
    const char *values[PROPERTIES];
    for (property i = 0; i < PROPERTIES; i++) {
        const char *value = environment_value(variables[i]);
        values[i] = value && *value ? value : NULL;
    }
    apply_pinning(values, variables);
}

/* Old versions of Hydra have the same name for --bind-to, with values such as cpu:cores. */
void set_intel_binding(const char *name, char **words)
{
    if (!strchr(words[0], '=')) {
        bool has_class = strncmp(words[0], "cpu:", 4) == 0 || strncmp(words[0], "cache:", 6) == 0;
        options_apply("--bind-to %s", has_class ? strchr(words[0], ':') + 1 : words[0]);
        return;
    }
    const char *values[PROPERTIES] = {0}, *names[PROPERTIES] = {0};
    texts pairs = {0};
    texts_split(&pairs, words[0], "; ");
    for (size_t i = 0; i < pairs.count; i++) {
        char *value = pairs.items[i];
        property key = options_choose(name, strsep(&value, "="), KEYS);
        values[key] = value;
        names[key] = name;
    }
    apply_pinning(values, names);
    texts_free(&pairs);
}
