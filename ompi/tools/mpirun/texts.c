/* Arrays of texts. */
#include "ompi/tools/mpirun/texts.h"

#include <stdlib.h>
#include <string.h>

void texts_add(texts *list, char *text)
{
    list->items = opal_resize(list->items, list->count + 2, sizeof *list->items);
    list->items[list->count++] = text;
    list->items[list->count] = NULL;
}

void texts_add_copies(texts *list, char *const *items)
{
    for (; items && *items; items++)
        texts_add(list, opal_strdup(*items));
}

void texts_split(texts *list, const char *text, const char *separators)
{
    for (text += strspn(text, separators); *text; text += strspn(text, separators)) {
        size_t length = strcspn(text, separators);
        texts_add(list, opal_format("%.*s", (int)length, text));
        text += length;
    }
}

void texts_truncate(texts *list, size_t count)
{
    while (list->count > count) {
        free(list->items[--list->count]);
        list->items[list->count] = NULL;
    }
}

void texts_free(texts *list)
{
    texts_truncate(list, 0);
    free(list->items);
    list->items = NULL;
}

static char **find(const texts *list, const char *name)
{
    size_t length = strcspn(name, "=");
    for (size_t i = 0; i < list->count; i++)
        if (strncmp(list->items[i], name, length) == 0 && list->items[i][length] == '=')
            return &list->items[i];
    return NULL;
}

void texts_set(texts *list, char *setting)
{
    char **old = find(list, setting);
    if (old) {
        free(*old);
        *old = list->items[--list->count];
        list->items[list->count] = NULL;
    }
    if (strchr(setting, '='))
        texts_add(list, setting);
    else
        free(setting);
}

const char *texts_get(const texts *list, const char *name)
{
    char **found = find(list, name);
    return found ? *found + strcspn(name, "=") + 1 : NULL;
}
