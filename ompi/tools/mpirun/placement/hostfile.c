/* Reads lists of hosts. Names end up in other programs' command lines, so they are kept plain. */
#include "ompi/tools/mpirun/placement/hostfile.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "ompi/tools/mpirun/daemon/job.h"
#include "opal/pmi/wire.h"

enum { NAME_BYTES = 255, MOST_DIGITS = 9 };

#define BLANKS " \t\xA0" /* with the no-break space of Windows-1252 */

/* What a line says about each of its hosts, and how many more names a file may still expand to. */
typedef struct mention {
    host_list *list;
    int slots, most;
    int *budget;
} mention;

static uint64_t key_of(const char *name)
{
    uint64_t key = 0;
    for (; *name; name++)
        key = opal_mix(key, tolower((unsigned char)*name));
    return key;
}

host_entry *hosts_find(const host_list *list, const char *name)
{
    uintptr_t place = (uintptr_t)opal_map_get(&list->places, key_of(name));
    return place ? &list->items[place - 1] : NULL;
}

host_entry *hosts_enter(host_list *list, const char *name)
{
    host_entry *host = hosts_find(list, name);
    if (host)
        return host;
    if ((list->count & (list->count - 1)) == 0)
        list->items = opal_resize(list->items, 2 * (size_t)list->count + 1, sizeof *host);
    host = &list->items[list->count++];
    *host = (host_entry){.name = opal_strdup(name)};
    opal_map_put(&list->places, key_of(name), (void *)(uintptr_t)list->count);
    return host;
}

bool hosts_all_here(const host_list *list)
{
    for (int i = 0; i < list->count; i++)
        if (!is_this_host(list->items[i].name))
            return false;
    return true;
}

void hosts_free(host_list *list)
{
    for (int i = 0; i < list->count; i++)
        free(list->items[i].name);
    free(list->items);
    opal_map_clear(&list->places);
    *list = (host_list){0};
}

static bool is_ipv6(const char *text)
{
    return inet_pton(AF_INET6, text, &(struct in6_addr){0}) == 1;
}

static bool is_name(const char *name)
{
    for (const char *at = name; *at; at++)
        if (!isalnum((unsigned char)*at) && (at == name || !strchr("._-@", *at)))
            return is_ipv6(name);
    bool is_number = !name[strspn(name, "0123456789")]; /* probably slots, in the wrong place */
    return !is_number;
}

static opal_verdict too_many(void)
{
    return opal_unavailable("there are more than %d hosts", JOB_SIZE_MAX);
}

static opal_verdict add(mention said, const char *name)
{
    if (!is_name(name))
        return opal_unavailable("\"%.80s\" is not the name of a host", name);
    if (--*said.budget < 0)
        return too_many();
    host_entry *host = hosts_enter(said.list, name);
    int slots = said.slots ? said.slots : OPAL_MAX(said.most, 1);
    host->slots = OPAL_MIN(host->slots + slots, JOB_SIZE_MAX);
    host->most = OPAL_MIN(host->most + said.most, JOB_SIZE_MAX);
    host->has_slots |= said.slots || said.most;
    return opal_available();
}

/* Returns how many digits it took, or 0. */
static int read_digits(const char **text, long *number)
{
    size_t digits = strspn(*text, "0123456789");
    if (digits == 0 || digits > MOST_DIGITS)
        return 0;
    *number = strtol(*text, NULL, 10);
    *text += digits;
    return (int)digits;
}

/* Steps over the prefix, if the text starts with it. */
static bool skip(const char **text, const char *prefix)
{
    if (strncmp(*text, prefix, strlen(prefix)) != 0)
        return false;
    *text += strlen(prefix);
    return true;
}

static opal_verdict expand(mention said, const char *pattern)
{
    const char *open = strchr(pattern, '['), *close = open ? strchr(open, ']') : NULL;
    if (strlen(close ? close : pattern) + (close ? open - pattern : 0) > NAME_BYTES)
        return opal_unavailable("\"%.40s...\" is too long for the name of a host", pattern);
    if (!close)
        return add(said, pattern);
    opal_verdict verdict = opal_available();
    for (const char *at = open; verdict.ok && at < close;) {
        long first = 0, last;
        at++;
        int width = read_digits(&at, &first);
        last = first;
        if (skip(&at, "-") && !read_digits(&at, &last))
            width = 0;
        if (!width || last < first || (*at != ',' && at != close))
            return opal_unavailable("\"%.80s\" has a range that is not like [01-04,07]", pattern);
        if (last - first >= *said.budget)
            return too_many();
        for (long number = first; verdict.ok && number <= last; number++) {
            char *name = opal_format("%.*s%0*ld%s", (int)(open - pattern), pattern, width, number,
                                     close + 1);
            verdict = expand(said, name);
            free(name);
        }
    }
    return verdict;
}

static opal_verdict read_slots(const char *text, int *slots)
{
    *slots = opal_pmi_integer(text, 0);
    if (*slots < 1 || *slots > JOB_SIZE_MAX)
        return opal_unavailable("a host's slot count takes a whole number from 1 up, not \"%.40s\"",
                                text);
    return opal_available();
}

static opal_verdict read_host(mention said, char *word)
{
    char *close = *word == '[' ? strchr(word, ']') : NULL;
    bool bracketed = close && memchr(word, ':', close - word) && (!close[1] || close[1] == ':');
    char *colon = NULL;
    if (bracketed) { /* an IPv6 address */
        *close = '\0';
        word++;
        colon = strchr(close + 1, ':');
    } else if (!is_ipv6(word)) {
        colon = strrchr(word, ':');
    }
    if (colon) {
        *colon = '\0';
        opal_verdict verdict = read_slots(colon + 1, &said.slots);
        if (!verdict.ok)
            return verdict;
    }
    return expand(said, word);
}

/* Splits at blanks and at commas outside brackets. Blanks round "=" and after ":" do not count. */
static void split(texts *words, const char *text)
{
    static const char separators[] = BLANKS ",;";
    while (*(text += strspn(text, separators))) {
        char *word = opal_alloc(strlen(text) + 1, 1), *end = word;
        for (bool inside = false; *text; text++) {
            const char *next = text + strspn(text, BLANKS);
            bool joined =
                end > word && (end[-1] == '=' || (end[-1] == ':' && isdigit(*next & 0x7f)));
            if (*next == '=' || (*next == ':' && next[1] != ':') || (joined && *next))
                text = next;
            if (!inside && strchr(separators, *text))
                break;
            inside = *text == '[' || (inside && *text != ']');
            if (*text != '"')
                *end++ = *text;
        }
        texts_add(words, opal_resize(word, end - word + 1, 1));
    }
}

static bool is_one_of(const char *word, const char *const *keys)
{
    for (; *keys; keys++)
        if (strncasecmp(word, *keys, strlen(*keys)) == 0)
            return true;
    return false;
}

static opal_verdict read_setting(mention *said, const char *word)
{
    static const char *const slots[] = {"slots=", "slot=", "cpu=", "count=", NULL};
    static const char *const most[] = {"max_slots=", "max-slots=", NULL};
    static const char *const needless[] = {"ifhn=", "binding=", NULL};
    const char *value = strchr(word, '=') + 1;
    if (is_one_of(word, slots))
        return read_slots(value, &said->slots);
    if (is_one_of(word, most))
        return read_slots(value, &said->most);
    if (is_one_of(word, needless))
        return opal_available();
    return opal_unavailable("\"%.80s\" is neither slots=N nor max_slots=N", word);
}

static opal_verdict read_line(mention said, const char *line)
{
    texts words = {0};
    split(&words, line);
    opal_verdict verdict = opal_available();
    size_t names = 0;
    while (names < words.count && !strchr(words.items[names], '='))
        names++;
    for (size_t i = names; verdict.ok && i < words.count; i++)
        verdict = names && strchr(words.items[i], '=')
                      ? read_setting(&said, words.items[i])
                      : opal_unavailable("\"%.80s\" is out of place", words.items[i]);
    if (verdict.ok && said.most && said.slots > said.most)
        verdict = opal_unavailable("slots is more than max_slots");
    for (size_t i = 0; verdict.ok && i < names; i++)
        verdict = read_host(said, words.items[i]);
    texts_free(&words);
    return verdict;
}

opal_verdict hosts_read_text(host_list *list, const char *text)
{
    int budget = JOB_SIZE_MAX;
    return read_line((mention){.list = list, .budget = &budget}, text);
}

opal_verdict hosts_read_file(host_list *list, opal_text_file *file)
{
    int budget = JOB_SIZE_MAX;
    for (char *line; (line = opal_text_file_next(file));) {
        line[strcspn(line, "#")] = '\0';
        opal_text_make_plain(line);
        const char *fault = opal_text_file_fault(file, line);
        opal_verdict verdict = fault ? opal_unavailable("%s", fault)
                                     : read_line((mention){.list = list, .budget = &budget}, line);
        if (!verdict.ok)
            return opal_unavailable("line %d: %.400s", file->line, verdict.reason);
    }
    return budget < JOB_SIZE_MAX ? opal_available() : opal_unavailable("it names no host");
}

opal_verdict hosts_read_slurm_counts(host_list *list, const char *text)
{
    const char *at = text;
    for (int host = 0; host < list->count; skip(&at, ",")) {
        long slots = 0, repeats = 1;
        bool sound = read_digits(&at, &slots) && slots > 0;
        if (sound && skip(&at, "(x"))
            sound = read_digits(&at, &repeats) && skip(&at, ")");
        if (!sound)
            return opal_unavailable("\"%.80s\" does not give each host a count", text);
        for (; repeats > 0 && host < list->count; repeats--, host++) {
            list->items[host].slots = (int)OPAL_MIN(slots, JOB_SIZE_MAX);
            list->items[host].has_slots = true;
        }
    }
    return opal_available();
}
