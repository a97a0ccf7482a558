/* Info objects. */
#include "ompi/core/info.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "generated/info.h"
#include "ompi/core/error.h"
#include "opal/util/list.h"
#include "opal/util/message.h"

typedef struct info_entry {
    char *key, *value;
    opal_list link;
} entry;

struct ompi_info {
    ompi_object object;
    opal_list entries; /* in the order in which their keys were added */
    void *tree;        /* the same by key, for tsearch() */
    int count;

    /* The entry that was last asked for by its index, or NULL. Programs go through them in turn. */
    opal_list *cursor;
    int cursor_index;
};

static ompi_info environment = {.entries = OPAL_LIST_INIT(environment.entries)};

__attribute__((constructor)) static void predefine_environment(void)
{
    ompi_object_predefine(&environment, OMPI_INFO, MPI_INFO_ENV, NULL);
}

static void free_entry(void *item)
{
    entry *old = item;
    free(old->key);
    free(old->value);
    free(old);
}

static void destroy(void *object)
{
    ompi_info *info = object;
    tdestroy(info->tree, free_entry);
    free(info);
}

ompi_info *ompi_info_new(void)
{
    ompi_info *info = opal_alloc(1, sizeof *info);
    ompi_object_init(info, OMPI_INFO, destroy);
    opal_list_init(&info->entries);
    return info;
}

static int compare_keys(const void *one, const void *other)
{
    return strcmp(((const entry *)one)->key, ((const entry *)other)->key);
}

static void append(ompi_info *info, const char *key, const char *value)
{
    entry *added = opal_alloc(1, sizeof *added);
    *added = (entry){opal_strdup(key), opal_strdup(value)};
    if (!tsearch(added, &info->tree, compare_keys))
        opal_fatal("is out of memory.");
    opal_list_append(&info->entries, &added->link);
    info->count++;
}

ompi_info *ompi_info_copy(const ompi_info *info)
{
    ompi_info *copy = ompi_info_new();
    if (info)
        OPAL_LIST_EACH (each, &info->entries, entry, link)
            append(copy, each->key, each->value);
    return copy;
}

static entry *find(const ompi_info *info, const char *key)
{
    entry **found = info ? tfind(&(entry){(char *)key}, &info->tree, compare_keys) : NULL;
    return found ? *found : NULL;
}

void ompi_info_put(ompi_info *info, const char *key, const char *value)
{
    entry *found = find(info, key);
    if (!found) {
        append(info, key, value);
        return;
    }
    char *old = found->value; /* `value` may point to it */
    found->value = opal_strdup(value);
    free(old);
}

void ompi_info_put_integer(ompi_info *info, const char *key, int64_t value)
{
    char *text = opal_format("%" PRId64, value);
    ompi_info_put(info, key, text);
    free(text);
}

const char *ompi_info_value(const ompi_info *info, const char *key)
{
    const entry *found = find(info, key);
    return found ? found->value : NULL;
}

const char *ompi_info_key(ompi_info *info, int index)
{
    if (!info || index < 0 || index >= info->count)
        return NULL;
    int from_end = OPAL_MIN(index, info->count - index);
    if (!info->cursor || from_end < abs(index - info->cursor_index)) {
        info->cursor = &info->entries; /* which stands before the first, and after the last */
        info->cursor_index = from_end == index ? -1 : info->count;
    }
    for (; info->cursor_index < index; info->cursor_index++)
        info->cursor = info->cursor->next;
    for (; info->cursor_index > index; info->cursor_index--)
        info->cursor = info->cursor->prev;
    return OPAL_CONTAINER(info->cursor, entry, link)->key;
}

/* The standard allows spaces around a boolean or a number. */
static const char *after_spaces(const char *text)
{
    while (isspace((unsigned char)*text))
        text++;
    return text;
}

static bool is_word(const char *text, const char *word)
{
    text = after_spaces(text);
    return strncasecmp(text, word, strlen(word)) == 0 && !*after_spaces(text + strlen(word));
}

bool ompi_info_bool(const ompi_info *info, const char *key, bool fallback)
{
    const char *value = ompi_info_value(info, key);
    if (value && is_word(value, "true"))
        return true;
    return value && is_word(value, "false") ? false : fallback;
}

int64_t ompi_info_integer(const ompi_info *info, const char *key, int64_t fallback)
{
    const char *value = ompi_info_value(info, key);
    if (!value)
        return fallback;
    char *end;
    errno = 0;
    int64_t number = strtoll(value, &end, 10);
    return errno || end == value || *after_spaces(end) ? fallback : number;
}

void ompi_info_apply(ompi_info *hints, const ompi_info *given, const ompi_hint *known)
{
    for (; known->key; known++) {
        const char *value = ompi_info_value(given, known->key);
        if (!value && !find(hints, known->key))
            value = known->fallback;
        if (value)
            ompi_info_put(hints, known->key, value);
    }
}

/* Stores at most `room` characters and a terminator. */
static void copy_truncated(char *buffer, int room, const char *text)
{
    size_t length = strnlen(text, room);
    memcpy(buffer, text, length);
    buffer[length] = '\0';
}

void ompi_text_out(char *buffer, int *length, const char *text)
{
    if (buffer && *length > 0)
        copy_truncated(buffer, *length - 1, text);
    *length = (int)strlen(text) + 1;
}

static int check_key(const char *key)
{
    if (!key || !*key)
        return ompi_error(MPI_ERR_INFO_KEY, "key is %s", key ? "empty" : "a null pointer");
    if (strlen(key) >= MPI_MAX_INFO_KEY)
        return ompi_error(MPI_ERR_INFO_KEY, "key has %zu characters, and the most is %d",
                          strlen(key), MPI_MAX_INFO_KEY - 1);
    return MPI_SUCCESS;
}

/* Stores the key's value or NULL, and the flag that says which. */
static int look_up(const ompi_info *info, const char *key, const char **value, int *flag)
{
    int error = check_key(key);
    *value = error ? NULL : ompi_info_value(info, key);
    if (!error)
        *flag = *value != NULL;
    return error;
}

int ompi_info_free(ompi_info **info)
{
    if (ompi_is_predefined(*info))
        return ompi_error(MPI_ERR_INFO, "info is MPI_INFO_ENV, which cannot be freed");
    (*info)->object.kind = OMPI_NO_KIND;
    ompi_release(*info);
    *info = NULL;
    return MPI_SUCCESS;
}

int ompi_info_set(ompi_info *info, const char *key, const char *value)
{
    int error = check_key(key);
    if (error)
        return error;
    if (!value)
        return ompi_error(MPI_ERR_INFO_VALUE, "value is a null pointer");
    if (strlen(value) > MPI_MAX_INFO_VAL)
        return ompi_error(MPI_ERR_INFO_VALUE, "value has %zu characters, and the most is %d",
                          strlen(value), MPI_MAX_INFO_VAL);
    ompi_info_put(info, key, value);
    return MPI_SUCCESS;
}

int ompi_info_delete(ompi_info *info, const char *key)
{
    int error = check_key(key);
    if (error)
        return error;
    entry *found = find(info, key);
    if (!found)
        return ompi_error(MPI_ERR_INFO_NOKEY, "info has no key \"%s\"", key);
    /* The cursor steps back, since a place after the last entry is wrong once another is added. */
    if (info->cursor == &found->link) {
        info->cursor = found->link.prev;
        info->cursor_index--;
    } else {
        info->cursor = NULL;
    }
    tdelete(found, &info->tree, compare_keys);
    opal_list_remove(&found->link);
    free_entry(found);
    info->count--;
    return MPI_SUCCESS;
}

int ompi_info_get(ompi_info *info, const char *key, int valuelen, char *value, int *flag)
{
    const char *text;
    int error = look_up(info, key, &text, flag);
    if (text)
        copy_truncated(value, valuelen, text);
    return error;
}

int ompi_info_get_string(ompi_info *info, const char *key, int *buflen, char *value, int *flag)
{
    if (*buflen < 0)
        return ompi_bad_length("buflen", *buflen);
    if (*buflen > 0 && !value)
        return ompi_bad_pointer("value");
    const char *text;
    int error = look_up(info, key, &text, flag);
    if (text)
        ompi_text_out(value, buflen, text);
    return error;
}

int ompi_info_get_valuelen(ompi_info *info, const char *key, int *valuelen, int *flag)
{
    const char *text;
    int error = look_up(info, key, &text, flag);
    if (text)
        *valuelen = (int)strlen(text);
    return error;
}

int ompi_info_get_nkeys(ompi_info *info, int *nkeys)
{
    *nkeys = info->count;
    return MPI_SUCCESS;
}

int ompi_info_get_nthkey(ompi_info *info, int n, char *key)
{
    const char *found = ompi_info_key(info, n);
    if (!found)
        return ompi_error(MPI_ERR_ARG, "n is %d, and info has %d keys", n, info->count);
    copy_truncated(key, MPI_MAX_INFO_KEY - 1, found);
    return MPI_SUCCESS;
}
