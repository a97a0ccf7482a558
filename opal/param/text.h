/* Text that people type: lists of names, near misses, and the values of parameters. */
#ifndef OPAL_PARAM_TEXT_H
#define OPAL_PARAM_TEXT_H

#include "opal/param/param.h"

enum { OPAL_WORD_MAX = 128 };

/* Takes the next word, in lower case, from a list with commas or spaces between its words. */
bool opal_words_next(const char **list, char word[OPAL_WORD_MAX]);

/* The position of a word in a list, in any letter case, or -1. */
OPAL_API int opal_words_find(const char *list, const char *word) __attribute__((nonnull));

/* Appends a word to an allocated list, unless it is there already. */
OPAL_API void opal_words_add(char **list, const char *word);

/* Rewrites " ^A, ^b" as "^a,b", in a text that the caller frees. */
char *opal_words_tidy(const char *list);

/* What follows the prefix, in any letter case, or NULL if the text does not start with it. */
const char *opal_text_after(const char *text, const char *prefix);

OPAL_API void opal_text_lower(char *text);

/* Frees *text and makes it a copy of `value`, unless they are equal. */
OPAL_API void opal_text_replace(char **text, const char *value);

/* The search for what a misspelt name was meant to be. */
typedef struct opal_guess {
    const char *typed;
    int distance;             /* in edits, from `best` */
    char best[OPAL_WORD_MAX]; /* empty while no candidate is near enough */
} opal_guess;

OPAL_API opal_guess opal_guess_start(const char *typed);
OPAL_API void opal_guess_offer(opal_guess *guess, const char *candidate);

/* Reads a value of any type but text, without checking its range. */
bool opal_param_parse(const opal_param *param, const char *text, int64_t *number);

/* The nearest number that the parameter takes. */
int64_t opal_param_clamp(const opal_param *param, int64_t number);

/* The inverse of opal_param_parse(), in a text that the caller frees. */
char *opal_param_format(const opal_param *param, int64_t number);

#endif
