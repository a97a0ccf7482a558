/* Puts the ranks' states together: shared lines, a cycle and near misses. */
#include "ompi/diagnose/picture.h"

#include <stdlib.h>
#include <string.h>

#include "ompi/diagnose/text.h"
#include "opal/util/map.h"

enum { MOST_LINES = 40, MOST_NEAR_MISSES = 8, LONGEST_CYCLE = 10, LEAST_PATTERN = 4 };

void ompi_state_tame(ompi_state *state, int size)
{
    if (state->presence != OMPI_BLOCKED && state->presence != OMPI_SILENT)
        state->presence = OMPI_BUSY;
    state->doing[OMPI_STATE_TEXT - 1] = '\0';
    state->pattern[OMPI_STATE_TEXT - 1] = '\0';
    state->near_miss[OMPI_STATE_TEXT - 1] = '\0';
    uint32_t sound = 0;
    for (int end = -1; sound < OPAL_MIN(state->run_count, OMPI_STATE_RUNS); sound++) {
        struct ompi_rank_run run = state->awaited[sound];
        if (run.first <= end || run.last < run.first || run.last >= size)
            break;
        end = run.last;
    }
    state->run_count = sound;
}

/* The next rank above `after` that this one waits for, or -1. */
static int next_awaited(const ompi_state *states, int rank, int after)
{
    const ompi_state *state = &states[rank];
    for (uint32_t i = 0; i < state->run_count; i++) {
        struct ompi_rank_run run = state->awaited[i];
        for (int other = OPAL_MAX(run.first, after + 1); other <= run.last; other++)
            if (!state->collective || states[other].collective != state->collective)
                return other;
    }
    return -1;
}

bool ompi_picture_is_closed(const ompi_state *states, int size)
{
    for (int rank = 0; rank < size; rank++)
        if (states[rank].presence != OMPI_BLOCKED || states[rank].outside ||
            next_awaited(states, rank, -1) < 0)
            return false;
    return true;
}

static void print_absent(FILE *out, const ompi_state *states, int size, int rank)
{
    int *absent = opal_alloc(size, sizeof *absent), count = 0;
    for (int other = -1; (other = next_awaited(states, rank, other)) >= 0;)
        absent[count++] = other;
    if (count) {
        fputs(", without ", out);
        ompi_print_numbers(out, "rank", absent, count);
    }
    free(absent);
}

static char *line_of(const ompi_state *states, int size, int rank, bool as_pattern)
{
    static const char *const absences[OMPI_PRESENCES] = {
        [OMPI_SILENT] = "no answer: computing, sleeping or stopped outside MPI",
        [OMPI_UNSTARTED] = "MPI is not initialised yet",
        [OMPI_FINALISED] = "still running, after finalising MPI",
        [OMPI_EXITED] = "exited",
    };
    const ompi_state *state = &states[rank];
    if (absences[state->presence])
        return opal_strdup(absences[state->presence]);
    ompi_text text;
    FILE *out = ompi_text_open(&text);
    fprintf(out, "%s%s", as_pattern ? state->pattern : state->doing, ompi_site_text(&state->site));
    if (state->collective)
        print_absent(out, states, size, rank);
    return ompi_text_close(&text);
}

static uint64_t key_of(const ompi_state *state, bool as_pattern)
{
    const char *text = as_pattern ? state->pattern : state->doing;
    return opal_hash((state->site.address + state->site.line) * 2 + as_pattern, text, strlen(text));
}

static uintptr_t sharers(const opal_map *counts, const ompi_state *state, bool as_pattern)
{
    return (uintptr_t)opal_map_get(counts, key_of(state, as_pattern));
}

static void count_sharer(opal_map *counts, const ompi_state *state, bool as_pattern)
{
    uintptr_t count = sharers(counts, state, as_pattern) + 1;
    opal_map_put(counts, key_of(state, as_pattern), (void *)count);
}

/* A rank's peers are shown relative to its own rank if more ranks then share the line, as in a ring
 * exchange. */
static void print_lines(FILE *out, const ompi_state *states, int size)
{
    opal_map counts = {0};
    for (const ompi_state *state = states; state < states + size; state++) {
        count_sharer(&counts, state, false);
        count_sharer(&counts, state, true);
    }
    ompi_fact *facts = opal_alloc(size, sizeof *facts);
    for (int rank = 0; rank < size; rank++) {
        uintptr_t alike = sharers(&counts, &states[rank], true);
        bool as_pattern = alike >= LEAST_PATTERN && alike > sharers(&counts, &states[rank], false);
        facts[rank] = (ompi_fact){rank, line_of(states, size, rank, as_pattern)};
    }
    ompi_print_facts(out, facts, size, MOST_LINES);
    for (int rank = 0; rank < size; rank++)
        free((char *)facts[rank].text);
    free(facts);
    opal_map_clear(&counts);
}

/* Searches depth first. Returns the length of a cycle, which is then the start of `path`, or 0. */
static int find_cycle(const ompi_state *states, int size, int *path)
{
    enum { UNSEEN = -2, BARREN = -3 };
    int *tried = opal_alloc(size, sizeof *tried), length = 0;
    for (int rank = 0; rank < size; rank++)
        tried[rank] = states[rank].presence == OMPI_BLOCKED && !states[rank].any ? UNSEEN : BARREN;
    for (int start = 0; start < size && !length; start++) {
        int depth = 0;
        if (tried[start] == UNSEEN) {
            path[depth++] = start;
            tried[start] = -1;
        }
        while (depth > 0 && !length) {
            int rank = path[depth - 1], next = next_awaited(states, rank, tried[rank]);
            tried[rank] = next < 0 ? BARREN : next;
            if (next < 0) {
                depth--;
            } else if (tried[next] == UNSEEN) {
                path[depth++] = next;
                tried[next] = -1;
            } else if (tried[next] != BARREN) {
                for (length = 1; path[depth - length] != next;)
                    length++;
                memmove(path, path + depth - length, length * sizeof *path);
            }
        }
    }
    free(tried);
    return length;
}

static void print_cycle(FILE *out, const ompi_state *states, int size)
{
    int *path = opal_alloc(size, sizeof *path), length = find_cycle(states, size, path);
    if (length) {
        fputs("  The cycle of waits: ", out);
        for (int i = 0; i < length; i++)
            if (i < LONGEST_CYCLE - 2 || i == length - 1 || length <= LONGEST_CYCLE)
                fprintf(out, "%d -> ", path[i]);
            else if (i == LONGEST_CYCLE - 2)
                fputs("... -> ", out);
        fprintf(out, "%d\n", path[0]);
    }
    free(path);
}

static void print_near_misses(FILE *out, const ompi_state *states, int size)
{
    int count = 0;
    for (int rank = 0; rank < size; rank++) {
        if (!states[rank].near_miss[0] || count++ >= MOST_NEAR_MISSES)
            continue;
        fprintf(out, "  Near miss: rank %d holds ", rank);
        ompi_print_plain(out, states[rank].near_miss);
        fputs(".\n", out);
    }
    if (count > MOST_NEAR_MISSES)
        fprintf(out, "  and %d more like these\n", count - MOST_NEAR_MISSES);
}

void ompi_picture_print(FILE *out, const ompi_state *states, int size)
{
    print_lines(out, states, size);
    print_cycle(out, states, size);
    print_near_misses(out, states, size);
}
