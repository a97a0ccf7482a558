/* The translation of numbers, arrays of them, and strings. */
#include "ompi/bindings/dropin/translate.h"

/* NOLINTNEXTLINE(misc-redundant-expression): that the sides are alike is the claim */
_Static_assert(THEIR_UNDEFINED == MPI_UNDEFINED && THEIR_SUCCESS == MPI_SUCCESS &&
                   THEIR_MAX_DATAREP_STRING == MPI_MAX_DATAREP_STRING,
               "these need no translation");

static const dropin_pair *find_pair(const dropin_pair *family, dropin_side side, int value)
{
    for (; family->value[OWN] != UNSET; family++)
        if (family->value[side] == value)
            return family;
    return NULL;
}

int dropin_number(const dropin_pair *family, dropin_side to, int value)
{
    const dropin_pair *pair = find_pair(family, !to, value);
    if (pair)
        return pair->value[to];
    /* A value that has a meaning only on the other side moves to one that has none there, so that
     * the whole is a permutation. The bound is for families with two names for one value. */
    for (const dropin_pair *bound = family; bound->value[OWN] != UNSET; bound++) {
        pair = find_pair(family, to, value);
        if (!pair)
            break;
        value = pair->value[!to];
    }
    return value;
}

struct dropin_specials dropin_specials;

__attribute__((constructor)) static void fill_specials(void)
{
    for (dropin_side to = OWN; to <= THEIRS; to++) {
        for (int i = 0; i < DROPIN_SPECIALS; i++) {
            dropin_specials.ranks[to][i] = dropin_number(dropin_rank, to, i - DROPIN_SPECIALS);
            dropin_specials.tags[to][i] = dropin_number(dropin_anytag, to, i - DROPIN_SPECIALS);
        }
    }
}

int dropin_flags(const dropin_pair *family, dropin_side to, int value)
{
    enum { UNKNOWN_FLAG = 1 << 30 };
    int result = 0;
    for (; family->value[OWN] != UNSET; family++) {
        if (value & family->value[!to])
            result |= family->value[to];
        value &= ~family->value[!to];
    }
    return value ? result | UNKNOWN_FLAG : result;
}

/* The codes that a program adds follow the last predefined one on both sides, so all numbers above
 * the lower of the two are rotated by their difference. */
int dropin_error(dropin_side to, int code)
{
    static const int64_t last[] = {[OWN] = MPI_ERR_LASTCODE, [THEIRS] = THEIR_ERR_LASTCODE};
    int64_t first = OPAL_MIN(last[OWN], last[THEIRS]) + 1, count = INT_MAX - first + 1;
    if (code < first || find_pair(dropin_errorcode, !to, code))
        return dropin_number(dropin_errorcode, to, code);
    return (int)(first + (code - first + last[to] - last[!to] + count) % count);
}

int *own_numbers(dropin_room *room, const dropin_pair *family, const int *given, int64_t count,
                 bool read)
{
    int *items = dropin_reserve(room, given, count, sizeof *items);
    for (int64_t i = 0; given && i < count; i++)
        items[i] = read ? dropin_number(family, OWN, given[i]) : UNSET;
    return items;
}

void their_numbers(dropin_room *room, const dropin_pair *family, int *target)
{
    const int *items = room->items;
    for (int64_t i = 0; target && i < room->count; i++)
        if (items[i] != UNSET)
            target[i] = dropin_number(family, THEIRS, items[i]);
    dropin_release(room);
}

void store_text(const char *text, char *target, int limit, int *length)
{
    size_t kept = strnlen(text, limit - 1);
    memcpy(target, text, kept);
    target[kept] = '\0';
    if (length)
        *length = (int)kept;
}
