/* The fast paths through mapped memory and into packets, for buffers on the host; see "Quick
 * entries" in ompi/bindings/README.md. If one returns false, the general path does the work or
 * finds the error. */
#ifndef OMPI_RMA_QUICK_H
#define OMPI_RMA_QUICK_H

#include "ompi/op/op.h"
#include "ompi/rma/accumulate_lock.h"
#include "opal/util/copy.h"

/* queue.c. Queues a short operation whose buffers all have the same count and type, if its target
 * takes packets. `op`, and `origin` or `result`, may be NULL. */
bool ompi_rma_queue_plain(ompi_win *win, int rank, int64_t disp, int64_t count, ompi_datatype *type,
                          const ompi_op *op, const void *origin, void *result);

/* MPI_Win_lock_all has taken at once the locks whose words are within reach. */
static inline bool ompi_rma_is_open(const ompi_win *win, const ompi_rma_member *target)
{
    return target->epoch >= OMPI_RMA_LOCKED || win->fence == OMPI_RMA_FENCE_USED ||
           (win->locked_all && target->control);
}

/* Whether the items are plain bytes inside the target's window. If so, stores where they start. */
OPAL_INLINE bool ompi_rma_plain_offset(const ompi_rma_member *target, int64_t disp, int64_t count,
                                       const ompi_datatype *type, uint64_t *offset)
{
    uint64_t bytes, end;
    return type->dense && type->true_lb == 0 &&
           !__builtin_mul_overflow((uint64_t)disp, (uint64_t)target->unit, offset) &&
           !__builtin_mul_overflow((uint64_t)count, (uint64_t)type->size, &bytes) &&
           !__builtin_add_overflow(*offset, bytes, &end) && end <= (uint64_t)target->size;
}

/* The target, if we have used it before and its memory is mapped, or NULL. */
OPAL_INLINE ompi_rma_member *ompi_rma_mapped_target(const ompi_win *win, int rank)
{
    if (OPAL_UNLIKELY((unsigned)rank >= (unsigned)win->size || !win->quick))
        return NULL;
    ompi_rma_member *target = win->members[rank];
    return OPAL_LIKELY(target && target->route == OMPI_RMA_MAPPED) ? target : NULL;
}

/* The target buffer, if it is plain mapped memory that an open epoch lets us touch, or NULL. */
OPAL_INLINE void *ompi_rma_plain_target(ompi_win *win, int rank, int64_t disp, int64_t count,
                                        const ompi_datatype *type)
{
    const ompi_rma_member *target = ompi_rma_mapped_target(win, rank);
    uint64_t offset;
    if (OPAL_UNLIKELY(!target || !ompi_rma_is_open(win, target) ||
                      !ompi_rma_plain_offset(target, disp, count, type, &offset)))
        return NULL;
    return (void *)(target->base + offset);
}

OPAL_INLINE bool ompi_quick_put(const void *origin_addr, int64_t origin_count,
                                ompi_datatype *origin_datatype, int target_rank,
                                MPI_Aint target_disp, int64_t target_count,
                                ompi_datatype *target_datatype, ompi_win *win)
{
    if (OPAL_UNLIKELY(origin_datatype != target_datatype || origin_count != target_count))
        return false;
    void *to = ompi_rma_plain_target(win, target_rank, target_disp, origin_count, origin_datatype);
    if (OPAL_UNLIKELY(!to))
        return ompi_rma_queue_plain(win, target_rank, target_disp, origin_count, origin_datatype,
                                    NULL, origin_addr, NULL);
    opal_copy(to, origin_addr, origin_count * origin_datatype->size);
    return true;
}

OPAL_INLINE bool ompi_quick_get(void *origin_addr, int64_t origin_count,
                                ompi_datatype *origin_datatype, int target_rank,
                                MPI_Aint target_disp, int64_t target_count,
                                ompi_datatype *target_datatype, ompi_win *win)
{
    if (OPAL_UNLIKELY(origin_datatype != target_datatype || origin_count != target_count))
        return false;
    const void *from =
        ompi_rma_plain_target(win, target_rank, target_disp, origin_count, origin_datatype);
    if (OPAL_UNLIKELY(!from))
        return ompi_rma_queue_plain(win, target_rank, target_disp, origin_count, origin_datatype,
                                    NULL, NULL, origin_addr);
    opal_copy(origin_addr, from, origin_count * origin_datatype->size);
    return true;
}

/* The target's element, if a CPU atomic can change it. */
OPAL_INLINE void *ompi_rma_plain_word(ompi_win *win, int rank, int64_t disp,
                                      const ompi_datatype *type)
{
    void *place = ompi_rma_plain_target(win, rank, disp, 1, type);
    bool suits = (type->size == sizeof(uint64_t) || type->size == sizeof(uint32_t)) &&
                 ((uintptr_t)place & (type->size - 1)) == 0 && type->permanent;
    return OPAL_LIKELY(suits) ? place : NULL;
}

static inline bool ompi_rma_is_element(const void *address)
{
    return (uintptr_t)address > (uintptr_t)MPI_IN_PLACE;
}

/* access.c. Applies any predefined operator atomically, and returns the old value. */
ompi_rma_word ompi_rma_combine_word(void *place, ompi_rma_word operand, const ompi_op *op,
                                    ompi_datatype *type);

/* Updates one element with a CPU atomic, or queues that. `result` may be NULL. */
OPAL_INLINE bool ompi_rma_update_word(const void *origin, void *result, ompi_datatype *type,
                                      int rank, int64_t disp, const ompi_op *op, ompi_win *win)
{
    void *place = ompi_rma_plain_word(win, rank, disp, type);
    if (OPAL_UNLIKELY(!place))
        return ompi_rma_queue_plain(win, rank, disp, 1, type, op,
                                    ompi_handle(op) == MPI_NO_OP ? NULL : origin, result);
    bool adds = ompi_handle(op) == MPI_SUM && type->element.family & OMPI_INTEGER;
    if (OPAL_UNLIKELY((!adds && ompi_rma_check_op(op, type) != MPI_SUCCESS) ||
                      !ompi_rma_atomic_section(win, win->members[rank])))
        return false;
    bool wide = type->size == sizeof(uint64_t), reads = ompi_handle(op) == MPI_NO_OP;
    ompi_rma_word operand = reads ? (ompi_rma_word){.wide = 0} : ompi_rma_load_word(origin, wide);
    ompi_rma_word old = adds ? ompi_rma_add_word(place, wide, operand)
                             : ompi_rma_combine_word(place, operand, op, type);
    ompi_rma_leave(win);
    if (result)
        ompi_rma_store_word(result, wide, old);
    return true;
}

OPAL_INLINE bool ompi_quick_fetch_and_op(const void *origin_addr, void *result_addr,
                                         ompi_datatype *datatype, int target_rank,
                                         MPI_Aint target_disp, ompi_op *op, ompi_win *win)
{
    return ompi_rma_is_element(result_addr) &&
           (ompi_rma_is_element(origin_addr) || ompi_handle(op) == MPI_NO_OP) &&
           ompi_rma_update_word(origin_addr, result_addr, datatype, target_rank, target_disp, op,
                                win);
}

OPAL_INLINE bool ompi_quick_accumulate(const void *origin_addr, int64_t origin_count,
                                       ompi_datatype *origin_datatype, int target_rank,
                                       MPI_Aint target_disp, int64_t target_count,
                                       ompi_datatype *target_datatype, ompi_op *op, ompi_win *win)
{
    return origin_count == 1 && target_count == 1 && origin_datatype == target_datatype &&
           ompi_handle(op) != MPI_NO_OP &&
           ompi_rma_update_word(origin_addr, NULL, target_datatype, target_rank, target_disp, op,
                                win);
}

static inline bool ompi_rma_is_comparable(const ompi_datatype *type)
{
    return !(type->basic->element.family & (OMPI_REAL | OMPI_COMPLEX | OMPI_PAIR));
}

OPAL_INLINE bool ompi_quick_compare_and_swap(const void *origin_addr, const void *compare_addr,
                                             void *result_addr, ompi_datatype *datatype,
                                             int target_rank, MPI_Aint target_disp, ompi_win *win)
{
    void *place = ompi_rma_plain_word(win, target_rank, target_disp, datatype);
    if (OPAL_UNLIKELY(!place || !ompi_rma_is_comparable(datatype) ||
                      !ompi_rma_is_element(origin_addr) || !ompi_rma_is_element(compare_addr) ||
                      !ompi_rma_is_element(result_addr) ||
                      !ompi_rma_atomic_section(win, win->members[target_rank])))
        return false;
    bool wide = datatype->size == sizeof(uint64_t);
    ompi_rma_word old = ompi_rma_load_word(compare_addr, wide);
    ompi_rma_swap_word(place, wide, &old, ompi_rma_load_word(origin_addr, wide));
    ompi_rma_leave(win);
    ompi_rma_store_word(result_addr, wide, old);
    return true;
}

OPAL_INLINE bool ompi_quick_win_flush(int rank, ompi_win *win, bool at_target)
{
    const ompi_rma_member *target = ompi_rma_mapped_target(win, rank);
    if (OPAL_UNLIKELY(!target || (!win->locked_all && target->epoch == OMPI_RMA_CLOSED) ||
                      target->epoch == OMPI_RMA_STARTED ||
                      win->effort + 1 >= OMPI_RMA_EFFORT_PER_POLL))
        return false;
    win->effort++;
    atomic_thread_fence(memory_order_seq_cst); /* our puts come before our later gets */
    return true;
}

#endif
