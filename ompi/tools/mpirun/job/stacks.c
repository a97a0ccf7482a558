/* Collects stacks, and prints each once for all ranks that share it. */
#include "ompi/tools/mpirun/job/stacks.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "ompi/diagnose/symbols.h"
#include "ompi/diagnose/text.h"
#include "ompi/tools/mpirun/loop.h"
#include "ompi/tools/mpirun/stdio/output.h"
#include "ompi/tools/mpirun/tree/root.h"
#include "opal/param/param.h"
#include "opal/util/hex.h"

enum { MOST_PRINTED = 16, MOST_KEPT = 4096, PATIENCE_MS = 1000 };

typedef struct shared_stack {
    opal_list link;
    int job;
    char *cause, *text;
    int *ranks;
    size_t count;
} shared_stack;

typedef struct stack_set {
    opal_list in_order;
    opal_map by_key;
} stack_set;

/* Their texts are frames. Reading debug information is slow, and must not delay the job's end. */
static stack_set received = {.in_order = OPAL_LIST_INIT(received.in_order)};

static struct event *sampling;
static void (*after_sampling)(void);

static void add(stack_set *set, int job, const char *cause, const char *text, const int *ranks,
                size_t count)
{
    uint64_t key = opal_hash(opal_hash(job, cause, strlen(cause)), text, strlen(text));
    shared_stack *stack = opal_map_get(&set->by_key, key);
    if (!stack && set->by_key.count == MOST_KEPT)
        return;
    if (!stack) {
        stack = opal_alloc(1, sizeof *stack);
        *stack = (shared_stack){.job = job, .cause = opal_strdup(cause), .text = opal_strdup(text)};
        opal_list_append(&set->in_order, &stack->link);
        opal_map_put(&set->by_key, key, stack);
    }
    stack->ranks = opal_resize(stack->ranks, stack->count + count, sizeof *ranks);
    memcpy(stack->ranks + stack->count, ranks, count * sizeof *ranks);
    stack->count += count;
}

static void clear(stack_set *set)
{
    OPAL_LIST_EACH (stack, &set->in_order, shared_stack, link) {
        free(stack->cause);
        free(stack->text);
        free(stack->ranks);
    }
    opal_map_destroy(&set->by_key, free);
    opal_list_init(&set->in_order);
}

void stacks_take(const job_rank *rank, client_name client, const opal_pmi_line *line)
{
    char *frames = opal_hex_decode_text(opal_pmi_field(line, "frames"));
    char *cause = opal_hex_decode_text(opal_pmi_field(line, "cause"));
    if (frames && *frames)
        add(&received, rank->job->number, cause ? cause : "", frames, &(int){rank_number(rank)}, 1);
    free(cause);
    free(frames);
    if (sampling) /* answers are slow on an oversubscribed host */
        loop_after(sampling, PATIENCE_MS);
}

static int ascending(const void *one, const void *other)
{
    return *(const int *)one - *(const int *)other;
}

static void print_stack(FILE *out, shared_stack *stack)
{
    qsort(stack->ranks, stack->count, sizeof *stack->ranks, ascending);
    size_t different = 1; /* several threads of a rank may share it */
    for (size_t i = 1; i < stack->count; i++)
        if (stack->ranks[i] != stack->ranks[different - 1])
            stack->ranks[different++] = stack->ranks[i];
    fputs("  The stack of ", out);
    ompi_print_numbers(out, "rank", stack->ranks, different);
    if (stack->job > 1)
        fprintf(out, " of job %d", stack->job);
    if (*stack->cause) {
        fputs(" (", out);
        ompi_print_plain(out, stack->cause);
        fputc(')', out);
    }
    fprintf(out, ":\n%s", stack->text);
}

/* Different addresses may be on the same lines. */
static void print_received(FILE *out)
{
    stacks_load_symbols();
    stack_set resolved = {.in_order = OPAL_LIST_INIT(resolved.in_order)};
    size_t left_out = 0;
    OPAL_LIST_EACH (stack, &received.in_order, shared_stack, link) {
        ompi_text text;
        ompi_stack_print(ompi_text_open(&text), stack->text);
        add(&resolved, stack->job, stack->cause, ompi_text_close(&text), stack->ranks,
            stack->count);
        free(text.start);
    }
    size_t printed = 0;
    OPAL_LIST_EACH (stack, &resolved.in_order, shared_stack, link) {
        if (printed++ < MOST_PRINTED)
            print_stack(out, stack);
        else
            left_out++;
    }
    if (left_out)
        fprintf(out, "  and %zu more stack%s\n", left_out, ompi_plural((int64_t)left_out));
    clear(&resolved);
    clear(&received);
}

void stacks_load_symbols(void)
{
    dlopen("libstdc++.so.6", RTLD_LAZY | RTLD_GLOBAL); /* for its demangler */
    ompi_symbols_load();
}

void stacks_say(const char *text)
{
    bool has_stacks = !opal_list_empty(&received.in_order);
    if (!text && !has_stacks)
        return;
    ompi_text all;
    fprintf(ompi_text_open(&all), "%s\n", text ? text : "a process has crashed or aborted.");
    if (has_stacks)
        print_received(all.file);
    ompi_text_close(&all);
    output_say("%.*s", (int)all.length - 1, all.start);
    free(all.start);
}

static void end_sampling(int fd, short kinds, void *unused)
{
    event_free(sampling);
    sampling = NULL;
    after_sampling();
}

void stacks_sample(void (*then)(void))
{
    if (!opal_param_at(opal_param_find("diagnose_timeout_stacks"))->number) {
        then();
        return;
    }
    after_sampling = then;
    sampling = loop_event(-1, 0, end_sampling, NULL);
    loop_after(sampling, PATIENCE_MS);
    root_broadcast(message_new(MESSAGE_SAMPLE));
}
