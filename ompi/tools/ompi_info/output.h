/* Writes facts, and lists of items, in the form that the user chose. */
#ifndef OMPI_TOOLS_OMPI_INFO_OUTPUT_H
#define OMPI_TOOLS_OMPI_INFO_OUTPUT_H

#include "opal/util/base.h"

typedef enum output_form { FORM_PLAIN, FORM_PARSABLE, FORM_JSON, FORM_MARKDOWN } output_form;

typedef struct output_field {
    const char *key;   /* NULL ends an array */
    const char *value; /* NULL leaves the field out */
    bool literal;      /* a number or a truth value, which JSON does not quote */
} output_field;

void output_begin(output_form form);
void output_end(void);

/* One fact, under its name for people, for --parsable and for --json. */
void output_fact(const char *label, const char *path, const char *key, const char *value);

/* A labelled line for people; the other forms ignore it. */
void output_line(const char *label, const char *format, ...) OPAL_PRINTF(2, 3);

/* Items are for programs; the forms for people ignore them. */
void output_begin_list(const char *key);
void output_item(const char *path, const output_field *fields);
void output_end_list(void);

/* Prints a text with spaces for its line breaks. */
void output_flat(const char *text);

#endif
