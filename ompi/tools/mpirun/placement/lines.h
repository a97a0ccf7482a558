/* Files that hold an entry on each line: host files, rank files and those of batch systems. */
#ifndef OMPI_TOOLS_MPIRUN_PLACEMENT_LINES_H
#define OMPI_TOOLS_MPIRUN_PLACEMENT_LINES_H

#include "opal/param/param.h"
#include "opal/util/text_file.h"

#define LINE_BLANKS " \t\xA0" /* with the no-break space of Windows-1252 */

/* Reads and decodes a file, whose text the caller frees. A reason calls it "the `kind` file". */
opal_verdict lines_load(opal_text_file *file, const char *kind, const char *path);

/* Calls `take` for each line that holds more than a comment, until it refuses one. */
opal_verdict lines_read(const char *kind, const char *path,
                        opal_verdict (*take)(void *context, char *line), void *context);

#endif
