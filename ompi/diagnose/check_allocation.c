/* Finds a buffer that is longer than the memory that it lies in, where that can be known. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "ompi/core/comm.h"
#include "ompi/datatype/datatype.h"
#include "ompi/diagnose/check.h"
#include "ompi/diagnose/symbols.h"
#include "ompi/diagnose/threads.h"
#include "opal/util/map.h"
#include "opal/util/message.h"

/* A look-up reads a symbol table or the whole heap, so only some are made. */
enum { LOOK_UPS_PER_SITE = 16 };

typedef struct allocation {
    uintptr_t start;
    uint64_t bytes;
} allocation;

static opal_map from_mpi; /* by their starts */

OPAL_API __attribute__((weak)) void *
first_poisoned(const void *start, size_t bytes) __asm__("__asan_region_is_poisoned");

void ompi_check_note_allocation(const ompi_call *ended)
{
    uintptr_t start = (uintptr_t)ended->receive.buffer;
    if (ended->send.buffer)
        memcpy(&start, ended->send.buffer, sizeof start);
    free(opal_map_get(&from_mpi, start));
    opal_map_remove(&from_mpi, start);
    if (ended->send.buffer) {
        allocation *made = opal_alloc(1, sizeof *made);
        *made = (allocation){start, ended->send.count};
        opal_map_put(&from_mpi, start, made);
    }
}

/* glibc's malloc. Each chunk starts with two words, of which the second is its size with three
 * flags. Its data run on into the first word of the next. */

enum { CHUNK_HEADER = 16, LEAST_CHUNK = 32, CHUNK_FLAGS = 7, CHUNK_IS_MAPPED = 2 };

static uintptr_t heap_start(void)
{
    enum { START_BRK = 47 }; /* the field's number in proc(5) */
    char line[1024] = "";
    FILE *file = fopen("/proc/self/stat", "re");
    char *at = file && fgets(line, sizeof line, file) ? strrchr(line, ')') : NULL;
    if (file)
        fclose(file);
    for (int field = 2; at && field < START_BRK; field++)
        at = strchr(at + 1, ' ');
    return at ? (strtoull(at, NULL, 10) + CHUNK_HEADER - 1) / CHUNK_HEADER * CHUNK_HEADER : 0;
}

/* The answer counts only if the chunks fill the heap exactly, as no other allocator's would. */
static bool find_in_heap(uintptr_t address, uint64_t *left)
{
    uintptr_t top = (uintptr_t)sbrk(0), chunk = address < top ? heap_start() : 0, end = 0;
    if (!chunk || address < chunk || ompi_has_other_threads())
        return false;
    while (top - chunk >= LEAST_CHUNK) {
        uint64_t size = ((const uint64_t *)chunk)[1] & ~(uint64_t)CHUNK_FLAGS;
        if (size < LEAST_CHUNK || size % CHUNK_HEADER || size > top - chunk)
            return false;
        if (address >= chunk + CHUNK_HEADER)
            end = chunk + size + sizeof size;
        chunk += size;
    }
    *left = end - address;
    return chunk == top && end > address;
}

static bool find_mapped_chunk(uintptr_t address, uint64_t *left)
{
    uint64_t page = (uint64_t)getpagesize();
    const uint64_t *header = (const uint64_t *)(address - CHUNK_HEADER);
    if (address % page != CHUNK_HEADER || header[0] != 0 || header[1] % page != CHUNK_IS_MAPPED ||
        header[1] < page)
        return false;
    *left = header[1] - CHUNK_IS_MAPPED - CHUNK_HEADER;
    return true;
}

/* Says what the address lies in, or returns NULL, and stores how much of that starts there. */
static const char *find_allocation(const void *start, int64_t bytes, uint64_t *left)
{
    uintptr_t address = (uintptr_t)start;
    const allocation *made;
    for (size_t cursor = 0; (made = opal_map_next(&from_mpi, &cursor));) {
        *left = made->start + made->bytes - address;
        if (address - made->start < made->bytes)
            return "memory from MPI_Alloc_mem";
    }
    if (!ompi_is_host_memory(start, 1))
        return NULL;
    if (first_poisoned) {
        const char *end = first_poisoned(start, bytes);
        *left = (uintptr_t)end - address;
        return end ? "memory that AddressSanitizer allows" : NULL;
    }
    if (find_in_heap(address, left) || find_mapped_chunk(address, left))
        return "memory from malloc";
    ompi_site place;
    ompi_site_locate(address, &place);
    return ompi_symbols_variable(&place, left) ? "a static variable" : NULL;
}

static bool is_worth_a_look(const ompi_site *site, const void *start, int64_t bytes)
{
    static opal_map seen, looks;
    uint64_t key = opal_mix(opal_mix((uintptr_t)site, (uintptr_t)start), bytes);
    uintptr_t count = (uintptr_t)opal_map_get(&looks, (uintptr_t)site);
    if (count == LOOK_UPS_PER_SITE || opal_map_get(&seen, key))
        return false;
    opal_map_put(&looks, (uintptr_t)site, (void *)(count + 1));
    opal_map_put(&seen, key, &seen);
    return true;
}

/* A type with gaps may span several variables on purpose. */
static void check_side(const ompi_call *call, const ompi_side *side, int ranks)
{
    ompi_amount amount = ompi_side_amount(side, 0);
    int64_t bytes;
    if (!amount.type || !amount.type->dense || !side->buffer || side->buffer == MPI_IN_PLACE ||
        __builtin_mul_overflow(ompi_amount_bytes(amount), ranks, &bytes) || bytes == 0)
        return;
    const void *start = ompi_displace(side->buffer, amount.type->true_lb);
    const ompi_site *site = ompi_site_here();
    uint64_t left;
    const char *what =
        is_worth_a_look(site, start, bytes) ? find_allocation(start, bytes, &left) : NULL;
    if (what && left < (uint64_t)bytes && ompi_check_finds("overrun", site, site))
        opal_warn("found (--check) that a buffer overruns its allocation.\n%s%s\nneeds %" PRId64
                  " bytes, but only %" PRIu64 " are left of %s.",
                  call->function->name, ompi_site_text(site), bytes, left, what);
}

static void check_collective(const ompi_call *call, const ompi_comm *comm)
{
    ompi_pattern pattern = call->function->pattern;
    bool is_root = !ompi_call_is(call, OMPI_CALL_ROOTED) || call->root == comm->rank;
    bool sends_to_each = pattern == OMPI_PATTERN_SCATTER || pattern == OMPI_PATTERN_ALLTOALL;
    if (pattern != OMPI_PATTERN_SCATTER || is_root)
        check_side(call, &call->send, sends_to_each ? comm->size : 1);
    bool gets_from_each = pattern != OMPI_PATTERN_SCATTER && pattern != OMPI_PATTERN_SAME;
    bool is_first_of_exscan = comm->rank == 0 && strstr(call->function->name, "xscan");
    if (pattern == OMPI_PATTERN_SCATTER || (is_root && !is_first_of_exscan))
        check_side(call, &call->receive, gets_from_each ? comm->size : 1);
}

void ompi_check_allocations(const ompi_call *call)
{
    const ompi_comm *comm = ompi_call_comm(call);
    if (call->function->pattern && comm && !comm->remote && !ompi_call_is(call, OMPI_CALL_VARIES))
        check_collective(call, comm);
    bool fetches_only = call->op && ompi_handle(call->op) == MPI_NO_OP;
    if (ompi_call_is(call, OMPI_CALL_SENDS | OMPI_CALL_PUTS | OMPI_CALL_GETS) &&
        call->dest != MPI_PROC_NULL && !fetches_only)
        check_side(call, &call->send, 1);
    if (call->writes)
        check_side(call, &call->receive, 1);
}
