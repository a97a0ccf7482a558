/* Turns values of a drop-in library's ABI ("their") into the standard ABI's ("own"), and back. A
 * value that is invalid on one side stays invalid on the other. Any thread may call. */
#ifndef OMPI_BINDINGS_DROPIN_TRANSLATE_H
#define OMPI_BINDINGS_DROPIN_TRANSLATE_H

#include <stdlib.h>

#define SONDE_NO_INLINE /* the names of the inline calls are defined here */
#include "generated/entries.h"
#include "ompi/bindings/dropin/abi.h"
#include "ompi/core/front.h"
#include "ompi/core/request.h"

/* Exports are named only to the assembler, since mpi.h gives their names other meanings. */

/* These begin the definition of PMPI_NAME, with MPI_NAME as its weak alias. A fast one holds all
 * that is inline here, and so saves no registers for calls that it seldom makes. A small one is for
 * where a short compilation matters more than nanoseconds. */
#define DROPIN_FAST(result, name, parameters)                                                      \
    DROPIN_TWINS(result, their_##name, #name, parameters)                                          \
    __attribute__((flatten)) result their_##name parameters
#define DROPIN_SMALL(result, name, parameters)                                                     \
    DROPIN_TWINS(__attribute__((cold)) result, their_##name, #name, parameters)                    \
    result their_##name parameters
#define DROPIN_TWINS(result, function, symbol, parameters)                                         \
    OPAL_API result function parameters __asm__("P" symbol);                                       \
    OPAL_API result function##_twin parameters __asm__(symbol)                                     \
        __attribute__((weak, alias("P" symbol)));

/* Exports a function of this file, or a variable that holds an address. */
#define DROPIN_EXPORT(function, name)                                                              \
    OPAL_API __typeof__(function) their_##name __asm__(#name) __attribute__((alias(#function)))
#define DROPIN_POINTER(name, address) OPAL_API void *their_##name __asm__(#name) = (address)

/* Numbers. */

enum { UNSET = INT_MIN + 1 }; /* marks an output that a call has not written */

typedef enum dropin_side { OWN, THEIRS } dropin_side;

/* A family of constants is an array of these, which UNSET ends. */
typedef struct dropin_pair {
    int value[2];
} dropin_pair;

int dropin_number(const dropin_pair *family, dropin_side to, int value);
int dropin_flags(const dropin_pair *family, dropin_side to, int value);
int dropin_error(dropin_side to, int code);

#include "generated/dropin/converters.h"

/* Every special rank and tag is just below 0, and these tables hold what dropin_number() gives. */
enum { DROPIN_SPECIALS = 8 };
extern __attribute__((visibility("hidden"))) struct dropin_specials {
    int ranks[2][DROPIN_SPECIALS], tags[2][DROPIN_SPECIALS];
} dropin_specials;

static inline int dropin_special(const int *table, int value)
{
    unsigned place = (unsigned)value + DROPIN_SPECIALS;
    return OPAL_UNLIKELY(place < DROPIN_SPECIALS) ? table[place] : value;
}

#define own_rank(rank) dropin_special(dropin_specials.ranks[OWN], rank)
#define their_rank(rank) dropin_special(dropin_specials.ranks[THEIRS], rank)
#define own_anytag(tag) dropin_special(dropin_specials.tags[OWN], tag)
#define their_anytag(tag) dropin_special(dropin_specials.tags[THEIRS], tag)
#define own_errorcode(code) (OPAL_UNLIKELY(code) ? dropin_error(OWN, code) : MPI_SUCCESS)
#define their_errorcode(code) (OPAL_UNLIKELY(code) ? dropin_error(THEIRS, code) : MPI_SUCCESS)

static inline MPI_Offset own_displacement(MPI_Offset value)
{
    if (value == THEIR_DISPLACEMENT_CURRENT)
        return MPI_DISPLACEMENT_CURRENT;
    return value == MPI_DISPLACEMENT_CURRENT ? THEIR_DISPLACEMENT_CURRENT : value;
}

/* Sentinels. */

static inline void *own_buffer(const void *address)
{
    intptr_t value = (intptr_t)address;
    if (OPAL_LIKELY(value != THEIR_IN_PLACE && value != THEIR_BUFFER_AUTOMATIC))
        return (void *)address;
    return value == THEIR_IN_PLACE ? MPI_IN_PLACE : MPI_BUFFER_AUTOMATIC;
}

static inline void store_detached(void **buffer)
{
    if (*buffer == MPI_BUFFER_AUTOMATIC)
        *buffer = (void *)THEIR_BUFFER_AUTOMATIC;
}

static inline void *own_weight(const void *weights)
{
    if ((intptr_t)weights == THEIR_UNWEIGHTED)
        return MPI_UNWEIGHTED;
    return (intptr_t)weights == THEIR_WEIGHTS_EMPTY ? MPI_WEIGHTS_EMPTY : (void *)weights;
}

static inline MPI_T_pvar_handle own_pvar_handle(MPI_T_pvar_handle handle)
{
    return (intptr_t)handle == THEIR_T_PVAR_ALL_HANDLES ? MPI_T_PVAR_ALL_HANDLES : handle;
}

/* Handles. A predefined one is found by its value and never read, so a wild one is harmless. */

/* MPI 3.0 removed these markers. The core does not know them. */
#define MPI_LB ((MPI_Datatype)510)
#define MPI_UB ((MPI_Datatype)511)

typedef struct dropin_predefined {
    const void *own; /* NULL ends the array */
    uintptr_t theirs;
    ompi_kind kind;
    int integer; /* in Fortran */
} dropin_predefined;

extern const dropin_predefined dropin_predefined_handles[];

enum {
    DROPIN_NAMED_IDS = 1024,  /* the standard's constants are below this, */
    DROPIN_LEAST_PLAIN = 128, /* and their small integers for constants below this */
};

/* A hash table of one kind's predefined handles. A search runs into the spare slots, never round.
 */
enum { DROPIN_HASH_BITS = 8, DROPIN_SPARE_SLOTS = 128, DROPIN_KINDS = OMPI_WIN + 1 };
typedef struct dropin_slot {
    uintptr_t theirs;
    const void *own; /* NULL in an empty slot */
} dropin_slot, dropin_table[(1 << DROPIN_HASH_BITS) + DROPIN_SPARE_SLOTS];

#pragma GCC visibility push(hidden)
extern dropin_table dropin_own_handles[DROPIN_KINDS];
extern their_handle dropin_their_handles[DROPIN_NAMED_IDS];
#pragma GCC visibility pop

/* The slot of a handle, or the empty one where it belongs. */
static inline dropin_slot *dropin_slot_for(dropin_slot *table, uintptr_t handle)
{
    dropin_slot *slot = &table[(uint32_t)handle * 0x9e3779b9U >> (32 - DROPIN_HASH_BITS)];
    while (OPAL_UNLIKELY(slot->theirs != handle) && slot->own)
        slot++;
    return slot;
}

/* The standard's own datatypes are refused, so that a library which was built for that ABI and
 * reaches ours is noticed before its statuses and sentinels are misread. */
static inline bool dropin_is_plain(ompi_kind kind, uintptr_t id)
{
    uintptr_t least = kind == OMPI_DATATYPE ? DROPIN_NAMED_IDS : DROPIN_LEAST_PLAIN;
    return id - least < OMPI_MOST_HANDLES - least;
}

static inline void *own_handle(ompi_kind kind, uintptr_t handle)
{
    uintptr_t id = handle - DROPIN_HANDLE_BASE;
    if (kind == OMPI_COMM && OPAL_LIKELY(handle == THEIR_COMM_WORLD))
        return MPI_COMM_WORLD;
    if (__builtin_expect(dropin_is_plain(kind, id), kind != OMPI_DATATYPE && kind != OMPI_OP))
        return (void *)id;
    return (void *)dropin_slot_for(dropin_own_handles[kind], handle)->own;
}

static inline their_handle handle_for(const void *own)
{
    uintptr_t id = (uintptr_t)own;
    return id < DROPIN_NAMED_IDS ? dropin_their_handles[id] : id + DROPIN_HANDLE_BASE;
}

#define own_file(file) own_handle(OMPI_FILE, (uintptr_t)(file))
#define their_file(file) ((void *)(uintptr_t)handle_for(file))

/* Statuses. Those that make one return NULL for a status that is ignored. */

static inline bool is_ignored(const their_status *status)
{
    return !status || (intptr_t)status == THEIR_STATUS_IGNORE;
}

/* So marked that store_status() leaves alone what the call did. */
static inline MPI_Status *blank_status(MPI_Status *room, const their_status *given)
{
    room->MPI_SOURCE = room->MPI_ERROR = UNSET;
    return is_ignored(given) ? NULL : room;
}

/* Leaves out the error field, which most calls never write, so a program's is often undefined. */
static inline MPI_Status *own_status(MPI_Status *room, const their_status *given)
{
    if (is_ignored(given))
        return NULL;
    ompi_status_fill(room, own_rank(given->source), own_anytag(given->tag),
                     their_status_bytes(given));
    room->MPI_internal[OMPI_STATUS_CANCELLED] = their_status_cancelled(given);
    room->MPI_ERROR = UNSET;
    return room;
}

static inline void store_status(const MPI_Status *own, their_status *status)
{
    if (OPAL_LIKELY(own->MPI_SOURCE != UNSET)) {
        status->source = their_rank(own->MPI_SOURCE);
        status->tag = their_anytag(own->MPI_TAG);
        their_status_set(status, ompi_status_bytes(own), own->MPI_internal[OMPI_STATUS_CANCELLED]);
    }
    if (own->MPI_ERROR != UNSET)
        status->error = their_errorcode(own->MPI_ERROR);
}

/* Arrays. The first of each pair returns the call's array, which is blank unless `read`, and NULL
 * if `given` is. The second stores what is not blank unless `target` is NULL, and frees the room.
 */

typedef struct dropin_room {
    void *items;
    int64_t count;
    void *few[64];
} dropin_room;

static inline void *dropin_reserve(dropin_room *room, bool wanted, int64_t count, size_t size)
{
    room->count = OPAL_LIKELY(wanted) ? OPAL_MAX(count, 0) : 0;
    bool fits = room->count <= (int64_t)(sizeof room->few / size);
    room->items = OPAL_LIKELY(fits) ? room->few : opal_resize(NULL, count, size);
    return wanted ? room->items : NULL;
}

static inline void dropin_release(dropin_room *room)
{
    if (OPAL_UNLIKELY(room->items != room->few))
        free(room->items);
}

static inline void *own_handles(dropin_room *room, ompi_kind kind, const their_handle *given,
                                int64_t count, bool read)
{
    void **items = dropin_reserve(room, given, count, sizeof *items);
    for (int64_t i = 0; given && i < count; i++)
        items[i] = read ? own_handle(kind, given[i]) : NULL;
    return items;
}

static inline void their_handles(dropin_room *room, ompi_kind kind, their_handle *target)
{
    void *const *items = room->items;
    for (int64_t i = 0, count = room->count; target && i < count; i++)
        if (items[i])
            target[i] = handle_for(items[i]);
    dropin_release(room);
}

int *own_numbers(dropin_room *room, const dropin_pair *family, const int *given, int64_t count,
                 bool read);
void their_numbers(dropin_room *room, const dropin_pair *family, int *target);

static inline MPI_Status *blank_statuses(dropin_room *room, const their_status *given,
                                         int64_t count)
{
    MPI_Status *items = dropin_reserve(room, !is_ignored(given), count, sizeof *items);
    for (int64_t i = 0; items && i < count; i++)
        blank_status(&items[i], given);
    return items;
}

static inline void store_statuses(dropin_room *room, their_status *target)
{
    const MPI_Status *items = room->items;
    for (int64_t i = 0, count = room->count; i < count; i++)
        store_status(&items[i], &target[i]);
    dropin_release(room);
}

/* Cuts a string to the ABI's limit. `length` may be NULL. */
void store_text(const char *text, char *target, int limit, int *length);

#endif
