/* Finds the user's call on the stack, and its line in the debug information. */
#include "ompi/diagnose/site.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <link.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#include <unwind.h>

#include "ompi/diagnose/text.h"
#include "opal/util/map.h"

enum { MOST_FRAMES = 48 };

static int locate(struct dl_phdr_info *object, size_t size, void *context)
{
    ompi_site *site = context;
    uint64_t address = site->address - object->dlpi_addr;
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        if (segment->p_type != PT_LOAD || address - segment->p_vaddr >= segment->p_memsz)
            continue;
        char *path = realpath(*object->dlpi_name ? object->dlpi_name : "/proc/self/exe", NULL);
        if (path && strlen(path) < sizeof site->file)
            memcpy(site->file, path, strlen(path));
        free(path);
        site->address = address;
        return 1;
    }
    return 0;
}

static const ompi_site *site_of(void *return_address)
{
    static opal_map known;
    ompi_site *site = opal_map_get(&known, (uintptr_t)return_address);
    if (!site) {
        site = opal_alloc(1, sizeof *site);
        site->address = (uintptr_t)return_address - 1;
        dl_iterate_phdr(locate, site);
        opal_map_put(&known, (uintptr_t)return_address, site);
    }
    return site;
}

static bool is_ours(const ompi_site *site)
{
    const char *name = basename(site->file);
    return strstr(name, "libsonde") == name || strstr(name, "libmpi") == name ||
           strstr(name, "mca_") == name;
}

typedef struct call_stack {
    void *frames[MOST_FRAMES];
    int count;
} call_stack;

static _Unwind_Reason_Code add_frame(struct _Unwind_Context *frame, void *context)
{
    call_stack *stack = context;
    void *address = (void *)_Unwind_GetIP(frame);
    if (address)
        stack->frames[stack->count++] = address;
    return address && stack->count < MOST_FRAMES ? _URC_NO_REASON : _URC_END_OF_STACK;
}

/* backtrace() would load the unwinder with dlopen(), which must not happen under the lock. */
const ompi_site *ompi_site_here(void)
{
    static const ompi_site unknown;
    call_stack stack = {0};
    _Unwind_Backtrace(add_frame, &stack);
    void **frames = stack.frames;
    int count = stack.count, at = 0;
    while (at < count && !is_ours(site_of(frames[at]))) /* a sanitizer's wrapper */
        at++;
    while (at < count && is_ours(site_of(frames[at])))
        at++;
    return at < count ? site_of(frames[at]) : &unknown;
}

/* Stores addr2line's two lines: the function and FILE:LINE. It gets no environment, so that it
 * loads none of our libraries and asks no server for debug information. */
static void ask_addr2line(const ompi_site *site, char *answer, size_t room)
{
    char address[32];
    snprintf(address, sizeof address, "%#" PRIx64, site->address);
    char *command[] = {"addr2line", "-Cfs", "-e", (char *)site->file, address, NULL};
    int ends[2];
    if (site->file[0] != '/' || pipe2(ends, O_CLOEXEC) != 0)
        return;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    pid_t child;
    bool started = posix_spawnp(&child, command[0], &actions, NULL, command, (char *[]){NULL}) == 0;
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    size_t length = 0;
    for (ssize_t got;
         (got = TEMP_FAILURE_RETRY(read(ends[0], answer + length, room - 1 - length))) > 0;)
        length += (size_t)got;
    close(ends[0]);
    if (started)
        TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
}

static char *resolve(const ompi_site *site)
{
    char answer[2048] = "", *rest = answer;
    ask_addr2line(site, answer, sizeof answer);
    char *function = strsep(&rest, "\n"), *line = strsep(&rest, "\n");
    char *colon = line ? strrchr(line, ':') : NULL;
    long number = colon ? strtol(colon + 1, NULL, 10) : 0;
    if (number > 0)
        return opal_format(" at %.*s:%ld", (int)(colon - line), line, number);
    const char *name = basename(site->file);
    if (*function && *function != '?')
        return opal_format(" in %.80s (%s+%#" PRIx64 ")", function, name, site->address);
    return opal_format(" at %s+%#" PRIx64, name, site->address);
}

const char *ompi_site_text(const ompi_site *site)
{
    static opal_map known;
    size_t length = strnlen(site->file, sizeof site->file);
    if (length == 0 || length == sizeof site->file)
        return "";
    uint64_t key = opal_hash(site->address, site->file, length);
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
