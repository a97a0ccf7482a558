/* A list of slots has items with commas between: CORES, PACKAGES:CORES or PACKAGES:CORES:THREADS,
 * where each part is N, N-M or *. An item of one part continues the item before it, as in "0:1,3",
 * unless a semicolon stands between them. */
#include "ompi/tools/mpirun/placement/rankfile.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "ompi/tools/mpirun/placement/lines.h"
#include "ompi/tools/mpirun/placement/plan.h"

enum { PARTS_MAX = 3, EVERY_UNIT = -1 };

typedef struct slot_item {
    int part_count;
    struct {
        int first, last; /* or EVERY_UNIT */
    } parts[PARTS_MAX];
} slot_item;

/* Takes the next item and its separator. `item` holds the one before, or is zeroed. */
static bool next_item(const char **text, slot_item *item)
{
    if (item->part_count > 0 && (*text)[-1] == ';')
        item->part_count = 0;
    slot_item next = {0};
    do {
        if (next.part_count == PARTS_MAX)
            return false;
        int *first = &next.parts[next.part_count].first, *last = &next.parts[next.part_count].last;
        *text += next.part_count++ > 0;
        *text += **text && strchr("SsCc", **text); /* as in S0:C1 */
        if (**text == '*') {
            *last = EVERY_UNIT;
            ++*text;
        } else if (!hardware_next_range(text, first, last)) {
            return false;
        }
    } while (**text == ':');
    if (next.part_count == 1 && item->part_count > 1)
        item->parts[item->part_count - 1] = next.parts[0];
    else
        *item = next;
    if (**text != ',' && **text != ';')
        return !**text;
    ++*text;
    return true;
}

static bool is_slot_list(const char *text)
{
    slot_item item = {0};
    do {
        if (!next_item(&text, &item))
            return false;
    } while (*text);
    return true;
}

static char *skip_blanks(char *text)
{
    return text + strspn(text, LINE_BLANKS);
}

/* Steps over a word and the blanks round it, if the text starts with it. */
static bool skip(char **text, const char *word)
{
    char *start = skip_blanks(*text);
    if (strncasecmp(start, word, strlen(word)) != 0)
        return false;
    *text = skip_blanks(start + strlen(word));
    return true;
}

/* A blank between two numbers stays, so that "1 2" is refused, and not taken for 12. */
static void remove_blanks(char *text)
{
    char *end = text;
    for (char *at = text; *at; at++) {
        char *next = skip_blanks(at);
        bool parts_numbers =
            end > text && isdigit((unsigned char)end[-1]) && isdigit((unsigned char)*next);
        if (next == at || parts_numbers)
            *end++ = *at;
    }
    *end = '\0';
}

static struct rankfile_line *line_of(rankfile *file, int rank)
{
    if (rank >= file->room) {
        int room = 2 * rank + 1;
        file->ranks = opal_resize(file->ranks, room, sizeof *file->ranks);
        memset(file->ranks + file->room, 0, (room - file->room) * sizeof *file->ranks);
        file->room = room;
    }
    file->count = OPAL_MAX(file->count, rank + 1);
    return &file->ranks[rank];
}

static opal_verdict read_line(void *context, char *text)
{
    rankfile *file = context;
    long rank = skip(&text, "rank") && isdigit((unsigned char)*text) ? strtol(text, &text, 10) : -1;
    char *host = rank >= 0 && skip(&text, "=") ? strsep(&text, LINE_BLANKS) : NULL;
    if (!host || !text || !(skip(&text, "slots") || skip(&text, "slot")) || !skip(&text, "="))
        return opal_unavailable("it is not like \"rank 0=HOST slot=0-3\"");
    if (rank >= JOB_SIZE_MAX)
        return opal_unavailable("a job has at most %d ranks", JOB_SIZE_MAX);
    remove_blanks(text);
    if (!is_slot_list(text))
        return opal_unavailable("\"%.80s\" is neither cores, as in 0-3,8, nor a package and its "
                                "cores, as in 1:0-3",
                                text);
    int mentions = file->hosts.mention_count;
    opal_verdict verdict = hosts_read_text(&file->hosts, host);
    if (!verdict.ok)
        return verdict;
    if (file->hosts.mention_count != mentions + 1 || *host == '^' ||
        strncasecmp(host, "+e", 2) == 0)
        return opal_unavailable("\"%.80s\" is not one host", host);
    struct rankfile_line *line = line_of(file, (int)rank);
    if (line->slots)
        return opal_unavailable("rank %ld has a line already", rank);
    *line = (struct rankfile_line){file->hosts.mentions[mentions], opal_strdup(text)};
    return opal_available();
}

opal_verdict rankfile_read(rankfile *file, const char *path)
{
    opal_verdict verdict = lines_read("rank", path, read_line, file);
    for (int rank = 0; verdict.ok && rank < OPAL_MAX(file->count, 1); rank++)
        if (file->count == 0 || !file->ranks[rank].slots)
            return opal_unavailable("cannot use the rank file %.300s: it has no line for rank %d",
                                    path, rank);
    return verdict;
}

void rankfile_free(rankfile *file)
{
    for (int rank = 0; rank < file->count; rank++)
        free(file->ranks[rank].slots);
    free(file->ranks);
    hosts_free(&file->hosts);
    *file = (rankfile){0};
}

static hardware_level level_of_part(const placement_policy *policy, const slot_item *item, int part)
{
    if (item->part_count == PARTS_MAX && part > 0)
        return part == 1 ? LEVEL_CORE : LEVEL_THREAD;
    return part == item->part_count - 1 ? policy_slot_level(policy) : LEVEL_PACKAGE;
}

/* Adds what an item names within a range, from one of its parts on. */
static opal_verdict add_logical(hwloc_bitmap_t cpus, const placement_policy *policy,
                                const host_hardware *hardware, const slot_item *item, int part,
                                thread_range range)
{
    static const char *const names[LEVELS] = {
        [LEVEL_PACKAGE] = "package", [LEVEL_CORE] = "core", [LEVEL_THREAD] = "hardware thread"};
    if (part == item->part_count) {
        hardware_add(cpus, hardware, range);
        return opal_available();
    }
    hardware_level level = level_of_part(policy, item, part);
    int count = hardware_count(hardware, range, level);
    int last = item->parts[part].last == EVERY_UNIT ? count - 1 : item->parts[part].last;
    if (last >= count)
        return opal_unavailable("there is no %s %d, only 0 to %d", names[level], last, count - 1);
    opal_verdict verdict = opal_available();
    for (int unit = item->parts[part].first; verdict.ok && unit <= last; unit++)
        verdict = add_logical(cpus, policy, hardware, item, part + 1,
                              hardware_part(hardware, range, level, unit, 1));
    return verdict;
}

/* Adds the slots that hold the threads with these numbers of the kernel's. */
static opal_verdict add_physical(hwloc_bitmap_t cpus, const placement_policy *policy,
                                 const host_hardware *hardware, const slot_item *item)
{
    if (item->part_count > 1 || item->parts[0].last == EVERY_UNIT)
        return opal_unavailable("a physical rank file takes only the numbers of processors");
    for (int number = item->parts[0].first; number <= item->parts[0].last; number++) {
        thread_range thread = hardware_find(hardware, number);
        if (thread.end == 0)
            return opal_unavailable("the job may not use processor %d", number);
        hardware_add(cpus, hardware, hardware_widen(hardware, thread, policy_slot_level(policy)));
    }
    return opal_available();
}

opal_verdict rankfile_bind(const placement_policy *policy, const host_hardware *hardware,
                           const char *slots, rank_binding *binding)
{
    hwloc_bitmap_t cpus = hwloc_bitmap_alloc();
    opal_verdict verdict = opal_available();
    slot_item item = {0};
    for (const char *rest = slots; verdict.ok && *rest && next_item(&rest, &item);)
        verdict = policy->physical
                      ? add_physical(cpus, policy, hardware, &item)
                      : add_logical(cpus, policy, hardware, &item, 0, hardware_whole(hardware));
    if (verdict.ok)
        *binding = (rank_binding){.cpus = hardware_list(cpus)};
    else
        verdict = opal_unavailable("cannot use slot=%.80s of the rank file: %.200s", slots,
                                   verdict.reason);
    hwloc_bitmap_free(cpus);
    return verdict;
}
