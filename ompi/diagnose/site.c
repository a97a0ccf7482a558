/* Finds the user's call on the stack, and its line in the debug information. */
#include "ompi/diagnose/site.h"

#include <inttypes.h>
#include <limits.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <unwind.h>

#include "ompi/diagnose/symbols.h"
#include "ompi/diagnose/text.h"
#include "opal/util/map.h"

enum { MOST_FRAMES = 48, MOST_INLINED = 8 };

static int locate(struct dl_phdr_info *object, size_t size, void *context)
{
    ompi_site *site = context;
    uint64_t address = site->address - object->dlpi_addr;
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        if (segment->p_type != PT_LOAD || address - segment->p_vaddr >= segment->p_memsz)
            continue;
        char path[PATH_MAX];
        if (realpath(*object->dlpi_name ? object->dlpi_name : "/proc/self/exe", path) &&
            strlen(path) < sizeof site->file)
            memcpy(site->file, path, strlen(path));
        site->address = address;
        return 1;
    }
    return 0;
}

void ompi_site_locate(uintptr_t address, ompi_site *site)
{
    *site = (ompi_site){.address = address};
    dl_iterate_phdr(locate, site);
}

static const ompi_site *site_of(void *return_address)
{
    static opal_map known;
    ompi_site *site = opal_map_get(&known, (uintptr_t)return_address);
    if (!site) {
        site = opal_alloc(1, sizeof *site);
        ompi_site_locate((uintptr_t)return_address - 1, site);
        opal_map_put(&known, (uintptr_t)return_address, site);
    }
    return site;
}

bool ompi_site_is_ours(const ompi_site *site)
{
    const char *name = basename(site->file);
    return strstr(name, "libsonde") == name || strstr(name, "libmpi") == name ||
           strstr(name, "mca_") == name;
}

typedef struct search {
    const ompi_site *found;
    bool inside; /* a sanitizer's wrapper may come before our frames */
    int depth;
} search;

static _Unwind_Reason_Code seek_caller(struct _Unwind_Context *frame, void *context)
{
    search *so_far = context;
    void *address = (void *)_Unwind_GetIP(frame);
    if (!address || so_far->depth++ == MOST_FRAMES)
        return _URC_END_OF_STACK;
    const ompi_site *site = site_of(address);
    if (ompi_site_is_ours(site))
        so_far->inside = true;
    else if (so_far->inside)
        so_far->found = site;
    return so_far->found ? _URC_END_OF_STACK : _URC_NO_REASON;
}

/* backtrace() would load the unwinder with dlopen(), which must not happen under the lock. */
const ompi_site *ompi_site_here(void)
{
    static const ompi_site unknown;
    search result = {0};
    _Unwind_Backtrace(seek_caller, &result);
    return result.found ? result.found : &unknown;
}

static char *resolve(const ompi_site *site)
{
    const char *name = basename(site->file);
    if (site->line)
        return opal_format(" at %s:%d", name, site->line);
    ompi_frame frame;
    ompi_symbols_find(site, &frame, 1);
    if (frame.line)
        return opal_format(" at %s:%d", frame.file, frame.line);
    if (*frame.function)
        return opal_format(" in %.80s (%s+%#" PRIx64 ")", frame.function, name, site->address);
    return opal_format(" at %s+%#" PRIx64, name, site->address);
}

const char *ompi_site_text(const ompi_site *site)
{
    static opal_map known;
    size_t length = strnlen(site->file, sizeof site->file);
    if (length == 0 || length == sizeof site->file)
        return "";
    uint64_t key = opal_hash(site->address + site->line, site->file, length);
    char *text = opal_map_get(&known, key);
    if (!text) {
        ompi_text plain;
        char *raw = resolve(site);
        ompi_print_plain(ompi_text_open(&plain), raw);
        free(raw);
        opal_map_put(&known, key, text = ompi_text_close(&plain));
    }
    return text;
}

/* Stacks */

typedef struct stack_printer {
    FILE *out;
    char last[512];
    int repeats;
} stack_printer;

/* A recursion takes one line. An empty text ends the stack. */
static void print_line(stack_printer *printer, const char *text)
{
    if (strcmp(text, printer->last) == 0) {
        printer->repeats++;
        return;
    }
    if (*printer->last) {
        fputs("    ", printer->out);
        ompi_print_plain(printer->out, printer->last);
        fputs(printer->repeats ? ", recursively\n" : "\n", printer->out);
    }
    snprintf(printer->last, sizeof printer->last, "%s", text);
    printer->repeats = 0;
}

/* Returns whether its callers are of interest. Python's own lines replace the interpreter's. */
static bool print_site(stack_printer *printer, const ompi_site *site)
{
    ompi_frame frames[MOST_INLINED];
    int count = ompi_symbols_find(site, frames, MOST_INLINED);
    const char *outermost = frames[count - 1].function, *file = basename(site->file);
    if (strstr(outermost, "_PyEval_EvalFrame") == outermost)
        return false;
    for (const ompi_frame *frame = frames; frame < frames + count; frame++) {
        char text[sizeof printer->last];
        const char *name = *frame->function ? frame->function : "??";
        if (frame->line)
            snprintf(text, sizeof text, "%.160s at %.100s:%d", name, frame->file, frame->line);
        else
            snprintf(text, sizeof text, "%.160s (%s%s%#" PRIx64 ")", name, file, *file ? "+" : "",
                     site->address);
        print_line(printer, text);
    }
    return strcmp(outermost, "main") != 0;
}

void ompi_stack_print(FILE *out, const char *frames)
{
    stack_printer printer = {.out = out};
    char *copy = opal_strdup(frames), *rest = copy;
    bool wants_sites = true;
    for (char *line; (line = strsep(&rest, "\n"));) {
        if (strncmp(line, "0x", 2) != 0) {
            print_line(&printer, line);
        } else if (wants_sites) {
            ompi_site site = {.address = strtoull(line, &line, 16)};
            snprintf(site.file, sizeof site.file, "%s", line + (*line == ' '));
            wants_sites = print_site(&printer, &site);
        }
    }
    print_line(&printer, "");
    free(copy);
}
