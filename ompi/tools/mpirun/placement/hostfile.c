/* Reads lists of hosts. Names end up in other programs' command lines, so they are kept plain. */
#include "ompi/tools/mpirun/placement/hostfile.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ompi/tools/mpirun/placement/lines.h"
#include "ompi/tools/mpirun/placement/plan.h"
#include "opal/param/text.h"
#include "opal/pmi/wire.h"
#include "opal/util/message.h"

enum { NAME_BYTES = 255, MOST_DIGITS = 9, PORT_MAX = 65535 };

/* What a line says about each of its hosts. */
typedef struct mention {
    host_list *list;
    int slots, most, port;
    bool all_cores;
    const char *user, *binding;
} mention;

uint64_t hosts_key(const char *name, size_t length)
{
    uint64_t key = 0;
    for (size_t i = 0; i < length; i++)
        key = opal_mix(key, tolower((unsigned char)name[i]));
    return key;
}

host_entry *hosts_find(const host_list *list, const char *name)
{
    uintptr_t place = (uintptr_t)opal_map_get(&list->places, hosts_key(name, strlen(name)));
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
    opal_map_put(&list->places, hosts_key(name, strlen(name)), (void *)(uintptr_t)list->count);
    return host;
}

void hosts_free(host_list *list)
{
    for (int i = 0; i < list->count; i++) {
        free(list->items[i].name);
        free(list->items[i].user);
        free(list->items[i].binding);
    }
    free(list->items);
    free(list->mentions);
    opal_map_clear(&list->places);
    *list = (host_list){0};
}

static bool is_ipv6(const char *text)
{
    return inet_pton(AF_INET6, text, &(struct in6_addr){0}) == 1;
}

static bool is_plain(const char *name, const char *punctuation)
{
    for (const char *at = name; *at; at++)
        if (!isalnum((unsigned char)*at) && *at != '_' && (at == name || !strchr(punctuation, *at)))
            return false;
    return *name;
}

static bool is_name(const char *name)
{
    if (*name == '+')
        return strcasecmp(name, "+e") == 0 ||
               (tolower((unsigned char)name[1]) == 'n' && opal_pmi_integer(name + 2, -1) >= 0);
    if (*name == '^')
        name++;
    if (!is_plain(name, ".-"))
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
    host_list *list = said.list;
    if (list->mention_count == JOB_SIZE_MAX)
        return too_many();
    host_entry *host = hosts_enter(list, name);
    size_t mentions = list->mention_count++;
    if ((mentions & (mentions - 1)) == 0)
        list->mentions = opal_resize(list->mentions, 2 * mentions + 1, sizeof *list->mentions);
    list->mentions[mentions] = (int)(host - list->items);

    int slots = said.slots ? said.slots : OPAL_MAX(said.most, 1);
    host->slots = OPAL_MIN(host->slots + slots, JOB_SIZE_MAX);
    host->most = OPAL_MIN(host->most + said.most, JOB_SIZE_MAX);
    host->has_slots |= said.slots || said.most || said.all_cores;
    host->all_cores |= said.all_cores;
    if (said.port)
        host->port = said.port;
    if (said.user && !host->user)
        host->user = opal_strdup(said.user);
    if (said.binding && !host->binding)
        host->binding = opal_strdup(said.binding);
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
        if (last - first >= JOB_SIZE_MAX - said.list->mention_count)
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
    char *at_sign = strrchr(word, '@');
    if (at_sign) {
        *at_sign = '\0';
        said.user = word;
        word = at_sign + 1;
    }
    if (said.user && !is_plain(said.user, ".-@"))
        return opal_unavailable("\"%.80s\" is not the name of a user", said.user);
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
        *colon++ = '\0';
        said.all_cores = strcmp(colon, "*") == 0 || strcmp(colon, "auto") == 0;
        opal_verdict verdict = said.all_cores ? opal_available() : read_slots(colon, &said.slots);
        if (!verdict.ok)
            return verdict;
    }
    return expand(said, word);
}

/* Splits at blanks, and at commas outside brackets and bindings. Blanks round "=" and after ":" do
 * not count. */
static void split(texts *words, const char *text)
{
    static const char separators[] = LINE_BLANKS ",;";
    char *word = opal_alloc(strlen(text) + 1, 1);
    while (*(text += strspn(text, separators))) {
        char *end = word;
        *end = '\0';
        for (bool inside = false; *text; text++) {
            const char *next = text + strspn(text, LINE_BLANKS);
            bool joined =
                end > word && (end[-1] == '=' || (end[-1] == ':' && isdigit(*next & 0x7f)));
            if (*next == '=' || (*next == ':' && next[1] != ':') || (joined && *next))
                text = next;
            bool in_binding = *text == ',' && strncmp(word, "binding=", strlen("binding=")) == 0;
            if (!inside && !in_binding && strchr(separators, *text))
                break;
            inside = *text == '[' || (inside && *text != ']');
            if (*text != '"')
                *end++ = *text;
            *end = '\0';
        }
        texts_add(words, opal_strdup(word));
    }
    free(word);
}

/* Whether KEY=VALUE has one of these keys. */
static bool has_key(const char *word, const char *keys)
{
    char key[16];
    snprintf(key, sizeof key, "%.*s", (int)strcspn(word, "="), word);
    return opal_words_find(keys, key) >= 0;
}

static void warn_of_ifhn(void)
{
    static bool warned;
    if (!warned)
        opal_warn("ignores ifhn= in the list of hosts. To choose a network, use -iface.");
    warned = true;
}

static opal_verdict read_setting(mention *said, const char *word)
{
    const char *value = strchr(word, '=') + 1;
    if (has_key(word, "slots,slot,cpu,count"))
        return read_slots(value, &said->slots);
    if (has_key(word, "max_slots,max-slots,slots_max,slots-max,max_count,max-count"))
        return read_slots(value, &said->most);
    if (has_key(word, "port")) {
        said->port = opal_pmi_integer(value, 0);
        if (said->port < 1 || said->port > PORT_MAX)
            return opal_unavailable("\"%.40s\" is not the number of a port", value);
    } else if (has_key(word, "user,username,user_name,user-name")) {
        said->user = value;
    } else if (has_key(word, "binding")) {
        said->binding = value;
    } else if (has_key(word, "ifhn")) {
        warn_of_ifhn();
    } else if (!has_key(word, "boards,sockets,cores")) { /* the host reports these itself */
        return opal_unavailable("\"%.80s\" is neither slots=N nor max_slots=N, user=NAME or port=N",
                                word);
    }
    return opal_available();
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
    return read_line((mention){.list = list}, text);
}

opal_verdict hosts_read_line(void *list, char *line)
{
    return hosts_read_text(list, line);
}

opal_verdict hosts_read_file(host_list *list, const char *path)
{
    int before = list->mention_count;
    opal_verdict verdict = lines_read("host", path, hosts_read_line, list);
    if (verdict.ok && list->mention_count == before)
        return opal_unavailable("cannot use the host file %.300s: it names no host", path);
    return verdict;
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
