/* Gives the ranks' output its prefixes, sends it to its sinks, and keeps the daemons' credit. */
#include "ompi/tools/mpirun/stdio/output.h"

#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "ompi/tools/mpirun/cli/options.h"
#include "ompi/tools/mpirun/stdio/sink.h"
#include "ompi/tools/mpirun/tree/root.h"
#include "opal/util/message.h"

/* The credit of all daemons together, and the least and the most of one. */
enum { ALL_CREDIT = 64 * OPAL_MIB, LEAST_CREDIT = 16 * OPAL_KIB, MOST_CREDIT = OPAL_MIB };

static const int64_t LATEST_TIME = (INT64_C(1) << 40) - 1; /* that localtime() surely takes */

typedef struct account {
    int64_t window, owed;
    const output_sink *blocker; /* the congested sink that the credit waits for, or NULL */
} account;

typedef struct origin {
    int job, rank, daemon, pid, stream;
    time_t time;
} origin;

/* The two are one sink when they are one file, so that their lines do not tear each other. */
static output_sink *standard[OUTPUT_STREAMS];
static bool closed[OUTPUT_STREAMS], has_arrived;
static char *prefix_pattern;

static opal_map files;   /* by a hash of the path */
static int *rank_digits; /* for each job; only with files */
static int last_job;
static time_t began;

static account (*accounts)[OUTPUT_STREAMS];
static bool *streams_open_on; /* for each daemon, as the accounts */
static int account_count;

/* Patterns */

static char *make_prefix_pattern(void)
{
    static const char *const tags[] = {[TAG_NONE] = "",
                                       [TAG_FULL] = "[%J,%r]<%S>: ",
                                       [TAG_DETAILED] = "[%J,%r][%h:%P]<%S>: ",
                                       [TAG_RANK_AND_STREAM] = "[%r]<%S>: ",
                                       [TAG_RANK] = "[%r] "};
    const char *tag = options.output.prefix ? options.output.prefix : tags[options.output.tag];
    if (options.output.timestamp)
        return opal_format("[%%D]%s", *tag ? tag : "<%S>: ");
    return opal_strdup(tag);
}

/* The lower-case letters are Hydra's. Returns false for a letter that means nothing. */
static bool print_field(FILE *out, char letter, const origin *from)
{
    char date[64];
    switch (letter) {
    case 'r':
        return fprintf(out, "%d", from->rank);
    case 'R':
        return fprintf(out, "%0*d", rank_digits ? rank_digits[from->job] : 0, from->rank);
    case 'g':
        return fprintf(out, "%d", from->job - 1);
    case 'J':
        return fprintf(out, "%d", from->job);
    case 'p':
        return fprintf(out, "%d", from->daemon);
    case 'P':
        return fprintf(out, "%d", from->pid);
    case 'h':
        return fprintf(out, "%s", pool_at(from->daemon)->name);
    case 't':
        return fprintf(out, "%ld", (long)OPAL_MAX(from->time - began, 0));
    case 'D':
        strftime(date, sizeof date, "%a %b %e %T %Y", localtime_r(&from->time, &(struct tm){0}));
        return fprintf(out, "%s", date);
    case 'S':
        return fprintf(out, from->stream == STANDARD_OUTPUT ? "stdout" : "stderr");
    case '%':
        return fprintf(out, "%%");
    default:
        return false;
    }
}

/* The caller frees the result. */
static char *expand(const char *pattern, const origin *from)
{
    char *text;
    size_t length;
    FILE *out = open_memstream(&text, &length);
    if (!out)
        opal_fatal("is out of memory.");
    for (; *pattern; pattern++) {
        if (*pattern == '%' && print_field(out, pattern[1], from))
            pattern++;
        else
            fputc(*pattern, out);
    }
    fclose(out);
    return text;
}

/* Credit */

static void repay(int daemon, int stream)
{
    account *credit = &accounts[daemon][stream];
    if (credit->blocker || credit->owed == 0 || credit->owed < credit->window / 2)
        return;
    root_send(daemon, MESSAGE(MESSAGE_CREDIT, stream, credit->owed));
    credit->owed = 0;
}

static void on_relieved(output_sink *relieved)
{
    for (int daemon = 0; daemon < account_count; daemon++) {
        for (int stream = 0; stream < OUTPUT_STREAMS; stream++) {
            if (accounts[daemon][stream].blocker == relieved) {
                accounts[daemon][stream].blocker = NULL;
                repay(daemon, stream);
            }
        }
    }
}

void output_admit(int daemon)
{
    accounts = opal_resize(accounts, pool_count(), sizeof *accounts);
    streams_open_on = opal_resize(streams_open_on, pool_count(), sizeof *streams_open_on);
    for (; account_count < pool_count(); account_count++) {
        memset(accounts[account_count], 0, sizeof *accounts);
        streams_open_on[account_count] = false;
    }
    int64_t window = OPAL_MIN(OPAL_MAX(ALL_CREDIT / pool_count(), LEAST_CREDIT), MOST_CREDIT);
    for (int stream = 0; stream < OUTPUT_STREAMS; stream++) {
        accounts[daemon][stream] = (account){.window = window, .owed = window};
        repay(daemon, stream);
    }
}

/* Sinks */

/* A file's name holds for the whole job, so it knows of no time and no process. */
static output_sink *file_of(origin from)
{
    const char *pattern = options.output.files[from.stream];
    if (!pattern)
        return NULL;
    from.time = began;
    from.pid = 0;
    char *path = expand(pattern, &from);
    uint64_t key = opal_hash(0, path, strlen(path));
    output_sink *file = opal_map_get(&files, key);
    if (!file)
        opal_map_put(&files, key, file = sink_for_file(path, on_relieved));
    free(path);
    return file;
}

opal_verdict output_prepare_job(int number, const job_map *map)
{
    last_job = OPAL_MAX(last_job, number);
    if (!options.output.files[STANDARD_OUTPUT] && !options.output.files[STANDARD_ERROR])
        return opal_available();
    rank_digits = opal_resize(rank_digits, (size_t)last_job + 1, sizeof *rank_digits);
    rank_digits[number] = snprintf(NULL, 0, "%d", map->size);
    for (int rank = 0; rank < map->size; rank++) {
        origin from = {.job = number, .rank = rank, .daemon = map->ranks[rank].host};
        for (; from.stream < (options.output.merged ? 1 : OUTPUT_STREAMS); from.stream++) {
            const output_sink *file = file_of(from);
            if (file && sink_error(file))
                return opal_unavailable("cannot write the output file %.300s: %s", sink_path(file),
                                        strerror(sink_error(file)));
        }
    }
    return opal_available();
}

/* The writers then get SIGPIPE, as they would in a pipeline. */
static void close_if_unwanted(int stream)
{
    if (closed[stream] || sink_error(standard[stream]) != EPIPE)
        return;
    closed[stream] = true;
    root_broadcast(MESSAGE(MESSAGE_CLOSE_OUTPUT, stream));
}

void output_take(message *in)
{
    origin from = {.daemon = in->daemon};
    from.job = unpack_int(in, 1, last_job);
    from.rank = unpack_int(in, 0, JOB_SIZE_MAX);
    from.pid = unpack_int(in, 0, INT_MAX);
    from.stream = unpack_int(in, 0, OUTPUT_STREAMS - 1);
    from.time = (time_t)(unpack_number(in) & LATEST_TIME);
    size_t count;
    const char *bytes = unpack_bytes(in, &count);

    has_arrived = true;
    uint64_t source = ((uint64_t)from.job * (JOB_SIZE_MAX + 1) + from.rank) * 2 + from.stream;
    char *prefix = *prefix_pattern ? expand(prefix_pattern, &from) : NULL;
    output_sink *file = file_of(from);
    output_sink *sinks[] = {file, !file || options.output.copy ? standard[from.stream] : NULL};
    account *credit = &accounts[from.daemon][from.stream];
    for (size_t i = 0; i < OPAL_LENGTH(sinks); i++) {
        if (!sinks[i])
            continue;
        sink_write(sinks[i], source, prefix ? prefix : "", bytes, count);
        if (sink_is_congested(sinks[i]))
            credit->blocker = sinks[i];
    }
    free(prefix);
    credit->owed += (int64_t)count;
    repay(from.daemon, from.stream);
    if (!file)
        close_if_unwanted(from.stream);
}

void output_take_streams(message *in)
{
    streams_open_on[in->daemon] = unpack_number(in);
}

bool output_is_incomplete(int daemon)
{
    return streams_open_on[daemon];
}

void output_open(stream_setup *setup)
{
    began = time(NULL);
    prefix_pattern = make_prefix_pattern();
    struct stat about[OUTPUT_STREAMS] = {0};
    for (int stream = 0; stream < OUTPUT_STREAMS; stream++) {
        int fd = STDOUT_FILENO + stream;
        fstat(fd, &about[stream]);
        setup->terminal[stream] = isatty(fd) && !options.output.files[stream];
        ioctl(fd, TIOCGWINSZ, &setup->window);
    }
    bool same = about[0].st_dev == about[1].st_dev && about[0].st_ino == about[1].st_ino;
    standard[0] = sink_for_descriptor(STDOUT_FILENO, options.output.raw, on_relieved);
    standard[1] =
        same ? standard[0] : sink_for_descriptor(STDERR_FILENO, options.output.raw, on_relieved);
    /* One pty for both keeps their order on the screen. */
    setup->merged = options.output.merged || (same && setup->terminal[0] && setup->terminal[1] &&
                                              !strstr(prefix_pattern, "%S"));
}

void output_say(const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&text, format, arguments) < 0)
        opal_fatal("is out of memory.");
    va_end(arguments);
    char *line = opal_format("sonde: %s", text);
    sink_write_line(standard[STANDARD_ERROR], line);
    free(line);
    free(text);
}

/* The standard ones, then the files, then NULL. Start with a cursor of 0. */
static output_sink *next_sink(size_t *cursor)
{
    if (*cursor < OUTPUT_STREAMS)
        return standard[(*cursor)++];
    *cursor -= OUTPUT_STREAMS;
    output_sink *file = opal_map_next(&files, cursor);
    *cursor += OUTPUT_STREAMS;
    return file;
}

void output_finish(void)
{
    size_t cursor = 0;
    for (output_sink *each; (each = next_sink(&cursor));)
        sink_finish(each);
}

bool output_pending(void)
{
    size_t cursor = 0;
    for (const output_sink *each; (each = next_sink(&cursor));)
        if (sink_is_pending(each))
            return true;
    return false;
}

bool output_is_moving(void)
{
    bool moving = has_arrived || output_pending();
    has_arrived = false;
    return moving;
}

bool output_is_unwanted(void)
{
    return sink_error(standard[0]) == EPIPE || sink_error(standard[1]) == EPIPE;
}

bool output_report_errors(void)
{
    size_t cursor = 0;
    for (const output_sink *each; (each = next_sink(&cursor));) {
        const char *path = sink_path(each);
        if (sink_error(each) && (path || sink_error(each) != EPIPE)) {
            output_say("mpirun could not write the job's output%s%s: %s.", path ? " to " : "",
                       path ? path : "", strerror(sink_error(each)));
            return true;
        }
    }
    return false;
}
