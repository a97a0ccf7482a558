/* Reads a file line by line, however an editor saved it. */
#include "ompi/tools/mpirun/placement/lines.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { FILE_MOST_MIB = 64 };

opal_verdict lines_load(opal_text_file *file, const char *kind, const char *path)
{
    *file = (opal_text_file){0};
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    const char *error = fd < 0 ? strerror(errno) : NULL;
    if (fd >= 0) {
        error = opal_text_file_read(file, fd, FILE_MOST_MIB) ? NULL : file->error;
        close(fd);
    }
    return error ? opal_unavailable("cannot read the %s file %.300s: %s", kind, path, error)
                 : opal_available();
}

opal_verdict lines_read(const char *kind, const char *path,
                        opal_verdict (*take)(void *context, char *line), void *context)
{
    opal_text_file file;
    opal_verdict verdict = lines_load(&file, kind, path);
    for (char *line; verdict.ok && (line = opal_text_file_next(&file));) {
        line[strcspn(line, "#")] = '\0';
        opal_text_make_plain(line);
        const char *fault = opal_text_file_fault(&file, line);
        if (fault)
            verdict = opal_unavailable("%s", fault);
        else if (line[strspn(line, LINE_BLANKS)])
            verdict = take(context, line);
        if (!verdict.ok)
            verdict = opal_unavailable("cannot use the %s file %.200s: line %d: %.250s", kind, path,
                                       file.line, verdict.reason);
    }
    free(file.text);
    return verdict;
}
