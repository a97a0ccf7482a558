/* Growing texts, lists of ranks, and lines that ranks share. */
#include "ompi/diagnose/text.h"

#include <stdlib.h>
#include <string.h>

#include "opal/util/map.h"
#include "opal/util/message.h"

enum { MOST_RUNS = 16 };

FILE *ompi_text_open(ompi_text *text)
{
    text->file = open_memstream(&text->start, &text->length);
    if (!text->file)
        opal_fatal("is out of memory.");
    return text->file;
}

char *ompi_text_close(ompi_text *text)
{
    if (fclose(text->file) != 0 || !text->start)
        opal_fatal("is out of memory.");
    return text->start;
}

void ompi_text_close_into(ompi_text *text, char *array, size_t room)
{
    char *whole = ompi_text_close(text);
    snprintf(array, room, "%s", whole);
    free(whole);
}

void ompi_print_plain(FILE *out, const char *text)
{
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        bool wide_control = at[0] == 0xc2 && at[1] >= 0x80 && at[1] < 0xa0;
        fputc(*at < ' ' || *at == 0x7f || wide_control ? '?' : *at, out);
        at += wide_control;
    }
}

void ompi_print_numbers(FILE *out, const char *noun, const int *numbers, size_t count)
{
    fprintf(out, "%s%s ", noun, ompi_plural((int64_t)count));
    for (size_t first = 0, runs = 0; first < count; runs++) {
        if (runs == MOST_RUNS) {
            fprintf(out, " and %zu more", count - first);
            return;
        }
        size_t last = first;
        while (last + 1 < count && numbers[last + 1] == numbers[last] + 1)
            last++;
        fprintf(out, "%s%d", first ? ", " : "", numbers[first]);
        if (last > first)
            fprintf(out, "-%d", numbers[last]);
        first = last + 1;
    }
}

typedef struct line {
    const char *text;
    int *ranks;
    size_t count;
} line;

void ompi_print_facts(FILE *out, const ompi_fact *facts, size_t count, size_t most_lines)
{
    line *lines = opal_alloc(count + 1, sizeof *lines);
    size_t line_count = 0;
    opal_map by_text = {0};
    for (const ompi_fact *fact = facts; fact < facts + count; fact++) {
        uint64_t key = opal_hash(0, fact->text, strlen(fact->text));
        line *shared = opal_map_get(&by_text, key);
        if (!shared)
            opal_map_put(&by_text, key, shared = &lines[line_count++]);
        if (shared->count && shared->ranks[shared->count - 1] == fact->rank)
            continue;
        shared->text = fact->text;
        shared->ranks = opal_resize(shared->ranks, shared->count + 1, sizeof *shared->ranks);
        shared->ranks[shared->count++] = fact->rank;
    }
    for (size_t i = 0; i < line_count; i++) {
        if (i < most_lines) {
            fputs("  ", out);
            ompi_print_numbers(out, "rank", lines[i].ranks, lines[i].count);
            fputs(": ", out);
            ompi_print_plain(out, lines[i].text);
            fputc('\n', out);
        }
        free(lines[i].ranks);
    }
    if (line_count > most_lines)
        fprintf(out, "  and %zu more like these\n", line_count - most_lines);
    opal_map_clear(&by_text);
    free(lines);
}
