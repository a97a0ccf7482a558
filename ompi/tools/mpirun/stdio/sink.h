/* A sink is a descriptor or a file that mpirun writes to. It takes bytes from many sources, keeps
 * their lines whole, and never blocks on its reader. */
#ifndef OMPI_TOOLS_MPIRUN_STDIO_SINK_H
#define OMPI_TOOLS_MPIRUN_STDIO_SINK_H

#include "opal/util/base.h"

typedef struct output_sink output_sink;

/* `relieved` runs when the sink stops being congested. If `raw`, as a terminal always is, bytes go
 * out as they come. */
output_sink *sink_for_descriptor(int fd, bool raw, void (*relieved)(output_sink *sink));

/* Creates or empties the file, and its folders. A failure shows in sink_error(). */
output_sink *sink_for_file(const char *path, void (*relieved)(output_sink *sink));

/* `source` is any number. The prefix starts each of its lines. No bytes mean that it has ended. */
void sink_write(output_sink *sink, uint64_t source, const char *prefix, const char *bytes,
                size_t count);

/* Writes a line of our own, at once. */
void sink_write_line(output_sink *sink, const char *line);

/* Ends all its sources. */
void sink_finish(output_sink *sink);

/* Whether anything waits for the reader, and whether so much does that writers should wait. */
bool sink_is_pending(const output_sink *sink);
bool sink_is_congested(const output_sink *sink);

/* The errno value with which it has failed, or 0. It then drops what it is given. */
int sink_error(const output_sink *sink);

/* NULL for a descriptor. */
const char *sink_path(const output_sink *sink);

#endif
