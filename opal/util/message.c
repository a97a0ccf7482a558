/* Warnings and fatal messages, each in one write. */
#include "opal/util/message.h"

#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "opal/util/hooks.h"

/* A pipe keeps a write of this size whole. It is on the stack, as memory may have run out. */
typedef struct message {
    char text[PIPE_BUF];
    size_t length;
} message;

static void compose(message *out, const char *format, va_list arguments)
{
    char body[sizeof out->text], host[HOST_NAME_MAX + 1] = "";
    vsnprintf(body, sizeof body, format, arguments);
    gethostname(host, sizeof host - 1);
    if (opal_process.rank >= 0)
        out->length = sprintf(out->text, "sonde: rank %d on %s ", opal_process.rank, host);
    else
        out->length = sprintf(out->text, "sonde: ");

    for (const char *next = body; *next && out->length + sizeof "\n  " < sizeof out->text; next++) {
        out->text[out->length++] = *next;
        if (*next == '\n')
            out->length += sprintf(out->text + out->length, "  ");
    }
    out->text[out->length] = '\0';
}

static void print(message *line)
{
    line->text[line->length++] = '\n';
    for (size_t done = 0; done < line->length;) {
        ssize_t written = write(STDERR_FILENO, line->text + done, line->length - done);
        if (written < 0 && errno != EINTR)
            return;
        done += OPAL_MAX(written, 0);
    }
}

/* Weak, because dlsym() might wait for a library's constructor that waits for our lock. */
OPAL_API extern void *cxx_cout __asm__("_ZSt4cout") __attribute__((weak));
OPAL_API void *cxx_flush(void *stream) __asm__("_ZNSo5flushEv") __attribute__((weak));

/* std::cout has a buffer of its own after sync_with_stdio(false). */
static void flush_cxx_output(void)
{
    bool constructed = &cxx_cout && cxx_cout;
    if (constructed && cxx_flush)
        cxx_flush(&cxx_cout);
}

static void flush_output(void)
{
    flush_cxx_output();
    fflush(stdout);
    fflush(stderr);
    /* Flushing every stream would wait for a thread that is reading standard input. */
    if (ftrylockfile(stdin) == 0) {
        fflush(NULL);
        funlockfile(stdin);
    }
}

static _Noreturn void end_job(int status, message *line, bool with_stack)
{
    flush_output();
    if (with_stack)
        opal_hooks.abort_with_stack(status, line->text);
    else
        opal_hooks.abort_job(status, line->text);
    print(line);
    _exit(status);
}

void opal_warn(const char *format, ...)
{
    message line;
    va_list arguments;
    va_start(arguments, format);
    compose(&line, format, arguments);
    va_end(arguments);
    print(&line);
}

void opal_fatal(const char *format, ...)
{
    message line;
    va_list arguments;
    va_start(arguments, format);
    compose(&line, format, arguments);
    va_end(arguments);
    end_job(1, &line, false);
}

void opal_abort(int status, const char *format, ...)
{
    message line;
    va_list arguments;
    va_start(arguments, format);
    compose(&line, format, arguments);
    va_end(arguments);
    end_job(status, &line, true);
}
