/* The reader of the text files that users write: parameter, host and application files.
 *
 * A file that starts with UTF-16's byte-order mark is converted to UTF-8. Any other keeps its
 * bytes, so that paths in it stay valid. A line ends at LF, CR or CRLF, or with the file. */
#ifndef OPAL_UTIL_TEXT_FILE_H
#define OPAL_UTIL_TEXT_FILE_H

#include "opal/util/base.h"

typedef struct opal_text_file {
    char *text; /* the caller frees it, also after a failure */
    char *rest; /* the lines that have not been taken, or NULL */
    int line;   /* the number of the last line taken, from 1 */
    bool is_utf16;
    char error[80]; /* why reading or decoding failed */
} opal_text_file;

/* Reads a descriptor to its end and decodes it. It fails beyond `most_mib` MiB. */
OPAL_API bool opal_text_file_read(opal_text_file *file, int fd, int most_mib);

/* The same for bytes in memory, which may be anything. */
OPAL_API bool opal_text_file_decode(opal_text_file *file, const void *data, size_t bytes);

/* The next line without its end, or NULL. It lies in file->text, and the caller may change it. */
OPAL_API char *opal_text_file_next(opal_text_file *file);

/* Says why a part of a line is not text, or returns NULL. Call it on everything but comments. */
OPAL_API const char *opal_text_file_fault(const opal_text_file *file, const char *part);

/* Replaces the spaces and quotation marks of word processors and web pages by plain ones. */
OPAL_API void opal_text_make_plain(char *line);

#endif
