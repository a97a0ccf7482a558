/* Loop programs, which say where the packed bytes of a type lie.
 *
 * A step repeats a block of memory, or a body of further steps, at a fixed stride. A program is one
 * step. Bodies never change, so a type shares those of the types that it is made of. */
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

typedef struct ompi_step {
    int64_t displacement;
    int64_t length;               /* the packed bytes of one repetition; 0 in an empty program */
    int64_t count, stride;        /* the repetitions */
    int64_t start;                /* the packed bytes before it in its body */
    const struct ompi_body *body; /* what it repeats; NULL for a block */
    ompi_datatype *element;       /* of a block, at element granularity */
} ompi_step;

typedef struct ompi_body {
    struct ompi_body *next; /* with the same owner */
    int64_t depth;          /* 1 if it holds no other body */
    int64_t elements;       /* at element granularity; a pair counts as two */
    bool flat;              /* each step is one block */
    bool even;              /* and they are all of one length */
    int64_t step_count;
    ompi_step steps[];
} ompi_body;

/* Makes programs. The caller has checked that their sizes and bounds do not overflow. */
typedef struct ompi_compiler {
    ompi_granularity granularity;
    ompi_body *bodies; /* all that it has made, for ompi_bodies_free() */
} ompi_compiler;

/* Steps that follow each other. A zeroed one is empty. */
typedef struct ompi_sequence {
    ompi_body *body;
    int64_t capacity;
} ompi_sequence;

ompi_step ompi_step_repeat(ompi_compiler *compiler, ompi_step step, int64_t count, int64_t stride);
void ompi_sequence_append(ompi_compiler *compiler, ompi_sequence *sequence, ompi_step step);
ompi_step ompi_sequence_finish(ompi_compiler *compiler, ompi_sequence *sequence);
void ompi_bodies_free(ompi_body *bodies);

/* The basic elements in one repetition of a step, at element granularity. */
int64_t ompi_step_elements(const ompi_step *step);

/* `count` repetitions, `stride` apart, of some single blocks. In the first repetition, a block lies
 * at the sum of `displacement` and its own displacement. */
typedef struct ompi_strided_block {
    const ompi_step *blocks;
    int64_t block_count;
    bool even;      /* the blocks are all of one length */
    int64_t length; /* the packed bytes of one repetition */
    int64_t displacement, count, stride;
} ompi_strided_block;

/* Cuts the packed bytes [offset, offset + bytes) into strided blocks, in order. Stops early, and
 * returns false, when `visit` returns false. */
bool ompi_program_run(const ompi_step *program, int64_t offset, int64_t bytes,
                      bool (*visit)(void *context, const ompi_strided_block *strided),
                      void *context);

#endif
