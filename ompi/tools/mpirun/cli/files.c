/* Reads the files that hold options: application files, and those of --tune. */
#include <stdlib.h>
#include <string.h>

#include "ompi/tools/mpirun/cli/table.h"
#include "ompi/tools/mpirun/placement/lines.h"
#include "opal/param/file.h"

enum { FILE_DEPTH_MAX = 4, TUNE_FILES_MAX = 64 };

static const char *application_file;
static texts tune_files;

/* Text that was copied from a web page has no-break spaces. */
static const char *skip_blanks(const char *text)
{
    static const char no_break_space[] = "\u00A0";
    text += strspn(text, " \t");
    while (strncmp(text, no_break_space, strlen(no_break_space)) == 0) {
        text += strlen(no_break_space);
        text += strspn(text, " \t");
    }
    return text;
}

/* Reads the words of a line, up to a comment. Quotes keep a word together. */
static void read_words(const opal_text_file *file, char *text)
{
    size_t length = strlen(text), count = 0;
    char **words = opal_alloc(length / 2 + 2, sizeof *words), *word = opal_alloc(length + 1, 1);
    for (const char *line = skip_blanks(text); *line && *line != '#'; line = skip_blanks(line)) {
        char *end = word, quote = 0;
        for (; *line && (quote || skip_blanks(line) == line); line++) {
            if (*line == quote)
                quote = 0;
            else if (!quote && (*line == '"' || *line == '\''))
                quote = *line;
            else
                *end++ = *line;
        }
        *end = '\0';
        const char *fault = opal_text_file_fault(file, word);
        if (fault || quote)
            options_refuse("%s.", fault ? fault : "its quotation mark is never closed");
        words[count++] = options_keep(word);
    }
    free(word);
    options_read_words(words);
    free(words);
}

static void read_file(const char *kind, const char *path,
                      void (*read_line)(const opal_text_file *file, char *line))
{
    opal_text_file file;
    opal_verdict verdict = lines_load(&file, kind, path);
    if (!verdict.ok)
        options_refuse("%s.", verdict.reason);
    const char *outer = options_source.origin;
    for (char *line; (line = opal_text_file_next(&file));) {
        char *origin = opal_format("line %d of %.400s", file.line, path);
        options_source.origin = origin;
        read_line(&file, line);
        options_source.origin = outer;
        free(origin);
    }
    free(file.text);
}

void read_application_file(const char *name, char **values)
{
    static int depth;
    if (depth == FILE_DEPTH_MAX)
        options_refuse("application files are nested more than %d deep.", FILE_DEPTH_MAX);
    depth++;
    read_file("application", values[0], read_words);
    depth--;
    application_file = values[0];
}

const char *last_application_file(void)
{
    return application_file;
}

void add_tune_files(const char *name, char **values)
{
    texts_split(&tune_files, values[0], ",");
    if (tune_files.count > TUNE_FILES_MAX)
        options_refuse("%s takes at most %d files.", name, TUNE_FILES_MAX);
}

/* Open MPI 4 has options on a line, and Open MPI 5 a parameter. */
static void read_tune_line(const opal_text_file *file, char *line)
{
    opal_text_make_plain(line);
    opal_param_line setting;
    if (*skip_blanks(line) == '-') {
        read_words(file, line);
    } else if (opal_param_file_parse(file, line, &setting)) {
        if (setting.fault)
            options_refuse("%s.", setting.fault);
        options_read_words(
            (char *[]){"--mca", options_keep(setting.name), options_keep(setting.value), NULL});
    }
}

bool read_tune_files(void)
{
    for (size_t i = 0; i < tune_files.count; i++)
        read_file("tune", tune_files.items[i], read_tune_line);
    return tune_files.count > 0;
}
