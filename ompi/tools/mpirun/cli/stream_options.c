/* The options about standard input and output. */
#include <stdlib.h>
#include <string.h>

#include "ompi/tools/mpirun/cli/table.h"
#include "ompi/tools/mpirun/tree/records.h"

static void set_stdin(const char *name, char **values)
{
    if (strcasecmp(values[0], "none") == 0)
        options.stdin_rank = STDIN_NONE;
    else if (strcasecmp(values[0], "all") == 0)
        options.stdin_rank = STDIN_ALL;
    else
        options.stdin_rank = options_number(name, values[0], 0);
}

/* Removes ":NAME" from the end of a text, if it is there. */
static bool take_qualifier(char *text, const char *name)
{
    char *colon = strrchr(text, ':');
    if (!colon || strcasecmp(colon + 1, name) != 0)
        return false;
    *colon = '\0';
    return true;
}

static const char *keep(char *text)
{
    const char *kept = options_keep(text);
    free(text);
    return kept;
}

/* Reads NAME[:QUALIFIER...]. The name stays as it is, so each % in it is doubled. */
static void read_files(const char *spelling, const char *text, bool is_folder)
{
    static const char *const streams[] = {"out", "err"};
    char *name = opal_alloc(strlen(text) + 1, 2), *end = name;
    for (; *text; text++) {
        if (*text == '%')
            *end++ = '%';
        *end++ = *text;
    }
    const char *job = "/%J";
    options.output.copy = true;
    for (;;) {
        if (take_qualifier(name, "nocopy"))
            options.output.copy = false;
        else if (take_qualifier(name, "raw"))
            options.output.raw = true;
        else if (take_qualifier(name, "nojobid"))
            job = "";
        else if (!take_qualifier(name, "copy"))
            break;
    }
    if (!*name)
        options_refuse("%s needs the name of a %s.", spelling, is_folder ? "folder" : "file");
    for (size_t i = 0; i < OPAL_LENGTH(streams); i++)
        options.output.files[i] =
            keep(is_folder ? opal_format("%s%s/rank.%%R/std%s", name, job, streams[i])
                           : opal_format("%s.%%J.%%R.%s", name, streams[i]));
    free(name);
}

static void set_folder(const char *name, char **values)
{
    read_files(name, values[0], true);
}

static bool is_one_of(const char *word, const char *one, const char *other)
{
    return strcasecmp(word, one) == 0 || strcasecmp(word, other) == 0;
}

static void read_directive(const char *spelling, char *word)
{
    char *value = strchr(word, '=');
    if (value)
        *value++ = '\0';
    else
        options.output.raw |= take_qualifier(word, "raw");
    if (value && is_one_of(word, "dir", "directory"))
        read_files(spelling, value, true);
    else if (value && is_one_of(word, "file", "filename"))
        read_files(spelling, value, false);
    else if (is_one_of(word, "tag", "tag-fullname"))
        options.output.tag = TAG_FULL;
    else if (strcasecmp(word, "tag-detailed") == 0)
        options.output.tag = TAG_DETAILED;
    else if (strcasecmp(word, "rank") == 0)
        options.output.tag = TAG_RANK_AND_STREAM;
    else if (strcasecmp(word, "timestamp") == 0)
        options.output.timestamp = true;
    else if (is_one_of(word, "merge-stderr-to-stdout", "merge"))
        options.output.merged = true;
    else if (is_one_of(word, "raw", ""))
        options.output.raw = true;
    else
        options_refuse("%s does not take \"%s\". Valid values: tag, tag-detailed, rank, timestamp, "
                       "merge-stderr-to-stdout, raw, dir=FOLDER, file=NAME.",
                       spelling, word);
}

static void set_directives(const char *name, char **values)
{
    texts words = {0};
    texts_split(&words, values[0], ",");
    for (size_t i = 0; i < words.count; i++)
        read_directive(name, words.items[i]);
    texts_free(&words);
}

static void tag_fully(const char *name, char **values)
{
    options.output.tag = TAG_FULL;
}

static void tag_with_rank(const char *name, char **values)
{
    options.output.tag = TAG_RANK;
}

static void set_buffering(const char *name, char **values)
{
    int mode = options_choose(name, values[0], "0, 1, 2, -1");
    if (mode == 0)
        options_ignore(name,
                       "output is buffered by lines. For less, use --exec-agent \"stdbuf -o0\"");
    options_apply("--mca pm_pmi_line_buffered %s", mode == 2 ? "false" : "true");
}

const option stream_options[] = {
    {"--stdin", "RANK|all|none", "Who reads standard input (default: 0)", .apply = set_stdin},
    {"--tag-output", NULL, "Start each line with [JOB,RANK]<STREAM>:", .apply = tag_fully},
    {"-l -prepend-rank -label", NULL, "Start each line with [RANK]", .apply = tag_with_rank},
    {"-prepend-pattern", "PATTERN", "Start each line so; %r is the rank, and %h its host",
     .text = &options.output.prefix},
    {"--timestamp-output -prepend-timestamp", NULL, "Start each line with the time",
     .flag = &options.output.timestamp},
    {"--merge-stderr-to-stdout", NULL, "Send both to standard output",
     .flag = &options.output.merged},
    {"--output-filename --output-directory", "DIR", "Copy output to DIR/JOB/rank.N/stdout",
     .apply = set_folder},
    {"-outfile-pattern -outfile", "PATTERN", "Send standard output to these files",
     .text = &options.output.files[STANDARD_OUTPUT]},
    {"-errfile-pattern -errfile", "PATTERN", "Send standard error to these files",
     .text = &options.output.files[STANDARD_ERROR]},
    {"--output", "LIST", "Any of tag, timestamp, raw, dir=DIR and file=NAME",
     .apply = set_directives},
    {"--stream-buffering", "0|1|2", .apply = set_buffering},
    {"-print-all-exitcodes",
     .ignored =
         "only the first failure is reported. A script round the program can print each status"},
    {"-ordered-output", .help = NULL}, /* lines are always whole */
    {"--xml --xml-file", .refused = "there is no XML form. Use --tag-output"},
    {"--xterm", "RANKS",
     .refused = "run the program through xterm, as in \"mpirun -n 2 xterm -e PROGRAM\""},
    {0},
};
