/* Loop programs, which say where the packed bytes of a type lie.
 *
 * A step repeats a block of memory, or a body of further steps, at a fixed stride or at listed
 * multiples of one. A program is one step. Bodies never change, so a type shares those of the types
 * that it is made of, and any number of threads may run a program at once. */
#ifndef OMPI_DATATYPE_PROGRAM_H
#define OMPI_DATATYPE_PROGRAM_H

#include "ompi/core/object.h"

/* A type has a program for each granularity. The two are the same if all its elements are of one
 * predefined type that is not a pair. */
typedef enum ompi_granularity {
    OMPI_BYTES,    /* a block is any adjacent bytes */
    OMPI_ELEMENTS, /* a block is an array of one predefined type, which may be a pair */
    OMPI_GRANULARITIES
} ompi_granularity;

typedef struct ompi_loop {
    int64_t count, stride;
    const int64_t *indices;       /* of the repetitions, in strides; NULL for 0, 1, 2 and so on */
    const struct ompi_body *body; /* what it repeats; NULL for a block */
} ompi_loop;

typedef struct ompi_step {
    int64_t displacement;   /* of the first repetition */
    int64_t length;         /* the packed bytes of one repetition; 0 in an empty program */
    ompi_datatype *element; /* of a block, at element granularity */
    ompi_loop loop;
} ompi_step;

/* A step as a body stores it, without its loop. */
typedef struct ompi_block {
    int64_t displacement, length;
    ompi_datatype *element;
    int64_t start; /* the packed bytes before it in its body */
} ompi_block;

typedef struct ompi_body {
    struct ompi_body *next; /* with the same owner */
    int64_t depth;          /* 1 if it holds no other body */
    int64_t elements;       /* at element granularity; a pair counts as two */
    ompi_datatype *element; /* of its first block */
    ompi_loop *loops;       /* one for each step; NULL if the body is flat: each is one block */
    bool even;              /* it is flat, and the blocks are all of one length */
    int64_t step_count;
    ompi_block blocks[];
} ompi_body;

/* The distance from a loop's first repetition to this one. */
static inline int64_t ompi_loop_offset(const ompi_loop *loop, int64_t repetition)
{
    const int64_t *indices = loop->indices;
    return (indices ? indices[repetition] - indices[0] : repetition) * loop->stride;
}

static inline ompi_step ompi_body_step(const ompi_body *body, int64_t index)
{
    const ompi_block *block = &body->blocks[index];
    return (ompi_step){.displacement = block->displacement,
                       .length = block->length,
                       .element = block->element,
                       .loop = body->loops ? body->loops[index] : (ompi_loop){.count = 1}};
}

static inline bool ompi_step_is_block(const ompi_step *step)
{
    return !step->loop.body && step->loop.count == 1;
}

/* Makes programs. The caller has checked that their sizes and bounds do not overflow. */
typedef struct ompi_compiler {
    ompi_granularity granularity;
    ompi_body *bodies; /* all that it has made, for ompi_bodies_free() */
} ompi_compiler;

/* Steps that follow each other. A zeroed one is empty. */
typedef struct ompi_sequence {
    ompi_body *body;
    int64_t capacity; /* set it at the start if the number of steps is roughly known */
} ompi_sequence;

ompi_step ompi_step_repeat(ompi_compiler *compiler, ompi_step step, int64_t count, int64_t stride);

/* The same at listed multiples of the stride. The result borrows the indices. */
ompi_step ompi_step_scatter(ompi_compiler *compiler, ompi_step step, int64_t count, int64_t stride,
                            const int64_t *indices);

void ompi_sequence_append(const ompi_compiler *compiler, ompi_sequence *sequence, ompi_step step);
void ompi_sequence_append_block(const ompi_compiler *compiler, ompi_sequence *sequence,
                                int64_t displacement, int64_t length, ompi_datatype *element);
ompi_step ompi_sequence_finish(ompi_compiler *compiler, ompi_sequence *sequence);
void ompi_bodies_free(ompi_body *bodies);

/* The basic elements in one repetition of a step, at element granularity. */
int64_t ompi_step_elements(const ompi_step *step);

/* Repetitions of some single blocks. In the first, a block lies at the sum of `displacement` and
 * its own displacement. */
typedef struct ompi_strided_block {
    const ompi_block *blocks;
    int64_t block_count;
    bool even;      /* the blocks are all of one length */
    int64_t length; /* the packed bytes of one repetition */
    int64_t displacement;
    ompi_loop loop; /* with no body */
} ompi_strided_block;

/* Cuts the packed bytes [offset, offset + bytes) into strided blocks, in order. Stops early, and
 * returns false, when `visit` returns false. */
bool ompi_program_run(const ompi_step *program, int64_t offset, int64_t bytes,
                      bool (*visit)(void *context, const ompi_strided_block *strided),
                      void *context);

#endif
