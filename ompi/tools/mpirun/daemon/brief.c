/* The brief of the relays: the options spelt out again, in hexadecimal, cut into variables of a
 * size that every launcher carries. Each word ends with a null byte; the first three are mpirun's
 * listener, the folder and the hosts of the ranks, as runs of HOST*RANKS. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "ompi/tools/mpirun/cli/options.h"
#include "ompi/tools/mpirun/daemon/relay.h"
#include "opal/pmi/wire.h"
#include "opal/util/hex.h"

enum { PIECE_BYTES = 4000, LISTENER = 0, FOLDER, HOSTS, OPTIONS };

typedef struct variable {
    char name[32];
} variable;

/* A launcher may put its own folders in front of these. */
static const char *const search_paths[] = {"PATH", "LD_LIBRARY_PATH"};

static variable piece(size_t number)
{
    variable result;
    snprintf(result.name, sizeof result.name, "SONDE_BRIEF_%zu", number);
    return result;
}

static void add_word(struct evbuffer *words, const char *word)
{
    evbuffer_add(words, word, strlen(word) + 1);
}

static void add_option(struct evbuffer *words, const char *name, const char *value)
{
    if (!value)
        return;
    add_word(words, name);
    add_word(words, value);
}

static void add_number(struct evbuffer *words, const char *name, int number)
{
    char text[16];
    snprintf(text, sizeof text, "%d", number);
    add_option(words, name, number ? text : NULL);
}

static void add_runs(struct evbuffer *words, const rank_place *ranks, int size)
{
    for (int rank = 0; rank < size; rank++)
        evbuffer_add_printf(words, "%d*%s;", ranks[rank].host,
                            ranks[rank].cpus ? ranks[rank].cpus : "");
    add_word(words, "");
}

/* The launcher carries our own environment, so this has only what the options change in it. */
static void add_shared_settings(struct evbuffer *words)
{
    const texts *settings = &options.plan.environment;
    for (size_t i = 0; i < settings->count; i++) {
        char *name = strndup(settings->items[i], strcspn(settings->items[i], "="));
        const char *ours = getenv(name), *wanted = texts_get(settings, name);
        bool differs = wanted && (!ours || strcmp(ours, wanted) != 0);
        for (size_t path = 0; path < OPAL_LENGTH(search_paths); path++)
            differs |= strcmp(name, search_paths[path]) == 0;
        add_option(words, "-genv", differs ? settings->items[i] : NULL);
        free(name);
    }
}

static void add_options(struct evbuffer *words)
{
    add_shared_settings(words);
    add_option(words, "--parent", options.parent);
    add_number(words, "-usize", options.universe_size);
    add_number(words, "--stdin", OPAL_MAX(options.stdin_rank, 0));
    add_option(words, "--stdin", options.stdin_rank < 0 ? "none" : NULL);
    if (options.merge_errors)
        add_word(words, "--merge-stderr-to-stdout");
}

static void add_program(struct evbuffer *words, const job_app *app)
{
    evbuffer_add_printf(words, "--exactly=%d%c", app->count, 0);
    add_option(words, "-wdir", app->wdir);
    add_option(words, "-path", app->path);
    for (size_t i = 0; i < app->settings.count; i++)
        add_option(words, strchr(app->settings.items[i], '=') ? "-env" : "-envexcl",
                   app->settings.items[i]);
    add_number(words, "--words", (int)app->command.count);
    for (size_t i = 0; i < app->command.count; i++)
        add_word(words, app->command.items[i]);
}

void brief_export(const relay_brief *brief)
{
    const job_plan *plan = &options.plan;
    struct evbuffer *words = opal_pmi_buffer();
    char *listener = opal_hex_encode(&brief->listener, sizeof brief->listener),
         *folder = getcwd(NULL, 0);
    add_word(words, listener);
    add_word(words, folder ? folder : "");
    free(listener);
    free(folder);
    add_runs(words, brief->ranks, (int)plan_size(plan));
    add_options(words);
    for (int i = 0; i < plan->app_count; i++)
        add_program(words, &plan->apps[i]);
    size_t number = 0;
    char bytes[PIECE_BYTES];
    for (int length; (length = evbuffer_remove(words, bytes, sizeof bytes)) > 0; number++) {
        char *hex = opal_hex_encode(bytes, length);
        setenv(piece(number).name, hex, true);
        free(hex);
    }
    unsetenv(piece(number).name);
    evbuffer_free(words);
}

static _Noreturn void refuse(void)
{
    options_refuse("--relay is for jobs on several hosts, where mpirun starts it by itself.");
}

static void take_words(texts *list)
{
    struct evbuffer *words = opal_pmi_buffer();
    char bytes[PIECE_BYTES];
    for (size_t number = 0; getenv(piece(number).name); number++) {
        ssize_t length = opal_hex_decode(getenv(piece(number).name), bytes, sizeof bytes);
        if (length < 0)
            refuse();
        evbuffer_add(words, bytes, length);
        unsetenv(piece(number).name);
    }
    size_t length = evbuffer_get_length(words);
    add_word(words, "");
    const char *text = (const char *)evbuffer_pullup(words, -1);
    for (size_t at = 0; at < length; at += strlen(text + at) + 1)
        texts_add(list, opal_strdup(text + at));
    evbuffer_free(words);
}

static rank_place *read_runs(char *text, int64_t size)
{
    rank_place *ranks = opal_alloc(size, sizeof *ranks);
    for (int64_t rank = 0; rank < size; rank++) {
        ranks[rank].host = (int)strtol(text, &text, 10);
        if (*text++ != '*' || !strchr(text, ';'))
            refuse();
        ranks[rank].cpus = strsep(&text, ";");
    }
    return ranks;
}

relay_brief brief_import(void)
{
    static texts words; /* the options point into these */
    relay_brief brief;
    take_words(&words);
    if (words.count <= OPTIONS || opal_hex_decode(words.items[LISTENER], &brief.listener,
                                                  sizeof brief.listener) != sizeof brief.listener)
        refuse();
    for (size_t i = 0; i < OPAL_LENGTH(search_paths); i++)
        unsetenv(search_paths[i]);
    options.relay = false;
    options_read(words.items + OPTIONS);
    if (plan_size(&options.plan) > JOB_SIZE_MAX)
        refuse();
    if (access(words.items[FOLDER], X_OK) == 0) /* otherwise the launcher has chosen one */
        options.plan.cwd = words.items[FOLDER];
    brief.ranks = read_runs(words.items[HOSTS], plan_size(&options.plan));
    return brief;
}
