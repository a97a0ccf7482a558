/* Building the reports' texts. mpirun uses this too. */
#ifndef OMPI_DIAGNOSE_TEXT_H
#define OMPI_DIAGNOSE_TEXT_H

#include <stdio.h>

#include "opal/util/base.h"

/* A text that grows as `file` is written to. It must not move while it is open. */
typedef struct ompi_text {
    FILE *file;
    char *start;
    size_t length;
} ompi_text;

FILE *ompi_text_open(ompi_text *text);

/* Returns the text, to free(). */
char *ompi_text_close(ompi_text *text) __attribute__((returns_nonnull));

/* Closes it into an array, cutting it short if need be. */
void ompi_text_close_into(ompi_text *text, char *array, size_t room);

/* Prints what a user or another process wrote, with "?" for each control character. */
void ompi_print_plain(FILE *out, const char *text);

/* Prints ascending numbers after their noun, as in "rank 3" or "ranks 0-2, 5". */
void ompi_print_numbers(FILE *out, const char *noun, const int *numbers, size_t count);

/* One line of a report about one rank. */
typedef struct ompi_fact {
    int rank;
    const char *text;
} ompi_fact;

/* Prints a line "  ranks 0-3: TEXT" for each different text, in the order of their first facts, but
 * no more than `most_lines`. The facts are in the order of their ranks. */
void ompi_print_facts(FILE *out, const ompi_fact *facts, size_t count, size_t most_lines);

static inline const char *ompi_plural(int64_t count)
{
    return count == 1 ? "" : "s";
}

#endif
