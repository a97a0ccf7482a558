/* Builds loop programs, as short as it can, and runs them from any byte. */
#include "ompi/datatype/program.h"

#include <stdlib.h>

#include "ompi/datatype/datatype.h"

/* A step with no more parts than this is written out, because flat bodies run fastest. */
enum { UNROLL_LIMIT = 8 };

static bool is_one_block(const ompi_step *step)
{
    return !step->body && step->count == 1;
}

/* Whether a block that starts `distance` after this one would continue it. */
static bool ends_at(const ompi_compiler *compiler, const ompi_step *block, int64_t distance)
{
    const ompi_datatype *element = block->element;
    if (compiler->granularity == OMPI_BYTES || element->dense)
        return distance == block->length;
    return distance % element->extent == 0 &&
           distance / element->extent == block->length / element->size;
}

int64_t ompi_step_elements(const ompi_step *step)
{
    if (step->body)
        return step->body->elements;
    return step->length / step->element->size * step->element->shape.elements;
}

static void push(const ompi_compiler *compiler, ompi_sequence *sequence, ompi_step step)
{
    int64_t used = sequence->body ? sequence->body->step_count : 0;
    ompi_step *last = used ? &sequence->body->steps[used - 1] : NULL;
    if (last && is_one_block(last) && is_one_block(&step) &&
        (compiler->granularity == OMPI_BYTES || last->element == step.element) &&
        ends_at(compiler, last, step.displacement - last->displacement)) {
        last->length += step.length;
        return;
    }
    step.start = last ? last->start + last->count * last->length : 0;
    if (!sequence->body || used == sequence->capacity) {
        sequence->capacity = used ? 2 * used : 2;
        sequence->body =
            opal_resize(sequence->body, 1, sizeof(ompi_body) + sequence->capacity * sizeof step);
    }
    sequence->body->steps[used] = step;
    sequence->body->step_count = used + 1;
}

void ompi_sequence_append(ompi_compiler *compiler, ompi_sequence *sequence, ompi_step step)
{
    if (step.length == 0)
        return;
    if (step.body && step.count == 1 && step.body->step_count <= UNROLL_LIMIT) {
        for (int64_t i = 0; i < step.body->step_count; i++) {
            ompi_step part = step.body->steps[i];
            part.displacement += step.displacement;
            push(compiler, sequence, part);
        }
    } else if (!step.body && step.count <= UNROLL_LIMIT) {
        for (int64_t i = 0; i < step.count; i++) {
            ompi_step block = step;
            block.displacement += i * step.stride;
            block.count = 1;
            push(compiler, sequence, block);
        }
    } else {
        push(compiler, sequence, step);
    }
}

/* Takes over a body that has steps, and returns the step that runs it once. */
static ompi_step seal(ompi_compiler *compiler, ompi_body *body)
{
    body = opal_resize(body, 1, sizeof *body + body->step_count * sizeof *body->steps);
    ompi_step whole = {.displacement = body->steps[0].displacement, .count = 1, .body = body};
    body->depth = 1;
    body->elements = 0;
    body->flat = body->even = true;
    for (int64_t i = 0; i < body->step_count; i++) {
        ompi_step *step = &body->steps[i];
        OPAL_ASSERT(step->length > 0 && step->count > 0 && step->start == whole.length);
        step->displacement -= whole.displacement; /* keeps every partial sum within the bounds */
        whole.length += step->count * step->length;
        body->elements += step->count * ompi_step_elements(step);
        body->flat &= is_one_block(step);
        body->even &= body->flat && step->length == body->steps[0].length;
        if (step->body)
            body->depth = OPAL_MAX(body->depth, step->body->depth + 1);
    }
    body->next = compiler->bodies;
    compiler->bodies = body;
    return whole;
}

/* Whether the body is just its first step again and again, at one stride. */
static bool is_regular(const ompi_compiler *compiler, const ompi_body *body)
{
    const ompi_step *steps = body->steps;
    for (int64_t i = 1; i < body->step_count; i++) {
        const ompi_step *step = &steps[i];
        if (step->length != steps->length || step->count != steps->count ||
            step->body != steps->body || (step->count > 1 && step->stride != steps->stride) ||
            (compiler->granularity == OMPI_ELEMENTS && step->element != steps->element) ||
            step->displacement - step[-1].displacement !=
                steps[1].displacement - steps[0].displacement)
            return false;
    }
    return true;
}

ompi_step ompi_sequence_finish(ompi_compiler *compiler, ompi_sequence *sequence)
{
    ompi_body *body = sequence->body;
    *sequence = (ompi_sequence){0};
    if (!body)
        return (ompi_step){0};
    if (!is_regular(compiler, body))
        return seal(compiler, body);
    ompi_step first = body->steps[0];
    int64_t count = body->step_count;
    int64_t stride = count > 1 ? body->steps[1].displacement - first.displacement : 0;
    free(body);
    return ompi_step_repeat(compiler, first, count, stride);
}

ompi_step ompi_step_repeat(ompi_compiler *compiler, ompi_step step, int64_t count, int64_t stride)
{
    if (count == 0 || step.length == 0)
        return (ompi_step){0};
    if (count == 1)
        return step;
    if (step.count > 1) {
        if (stride % step.count == 0 && stride / step.count == step.stride) {
            step.count *= count;
            return step;
        }
        ompi_sequence inner = {0};
        ompi_sequence_append(compiler, &inner, step);
        step = seal(compiler, inner.body);
    }
    if (!step.body && ends_at(compiler, &step, stride)) {
        step.length *= count;
    } else {
        step.count = count;
        step.stride = stride;
    }
    return step;
}

void ompi_bodies_free(ompi_body *bodies)
{
    while (bodies) {
        ompi_body *next = bodies->next;
        free(bodies);
        bodies = next;
    }
}

/* A place in one body. */
typedef struct frame {
    const ompi_body *body; /* NULL around the program itself */
    const ompi_step *step, *end;
    int64_t displacement; /* of the body */
    int64_t done;         /* repetitions of the step */
} frame;

/* The last of the steps [first, end) that starts at or before this packed byte. */
static const ompi_step *find_step(const ompi_step *first, const ompi_step *end, int64_t offset)
{
    while (end - first > 1) {
        const ompi_step *middle = first + (end - first) / 2;
        if (middle->start <= offset)
            first = middle;
        else
            end = middle;
    }
    return first;
}

/* Takes whole blocks of a flat body, or whole repetitions of a block or a flat body, within
 * `bytes`. Returns false if there are none. */
static bool take_whole(frame *at, int64_t bytes, ompi_strided_block *strided)
{
    const ompi_step *step = at->step;
    if (step->length > bytes || (step->body && !step->body->flat))
        return false;
    int64_t displacement = at->displacement + at->done * step->stride;
    if (at->body && at->body->flat) {
        const ompi_step *last = find_step(step, at->end, step->start + bytes);
        if (last->start + last->length > step->start + bytes)
            last--;
        int64_t length = last->start + last->length - step->start;
        *strided = (ompi_strided_block){.blocks = step,
                                        .block_count = last - step + 1,
                                        .even = at->body->even,
                                        .length = length,
                                        .displacement = displacement,
                                        .count = 1,
                                        .stride = 0};
        at->step = last;
        at->done = 1;
        return true;
    }
    int64_t count = step->count - at->done;
    if (count * step->length > bytes)
        count = bytes / step->length;
    *strided = (ompi_strided_block){.blocks = step,
                                    .block_count = 1,
                                    .even = true,
                                    .length = step->length,
                                    .displacement = displacement,
                                    .count = count,
                                    .stride = step->stride};
    if (step->body) {
        strided->blocks = step->body->steps;
        strided->block_count = step->body->step_count;
        strided->even = step->body->even;
        strided->displacement += step->displacement;
    }
    at->done += count;
    return true;
}

/* `at` is the outermost frame of a stack that is deep enough. */
static bool run(frame *at, int64_t skip, int64_t bytes,
                bool (*visit)(void *context, const ompi_strided_block *strided), void *context)
{
    while (bytes > 0) {
        const ompi_step *step = at->step;
        OPAL_ASSERT(step < at->end);
        if (at->done == step->count) {
            at->done = 0;
            if (++at->step < at->end)
                continue;
            if (!at->body)
                break;
            at--;
            continue;
        }
        if (skip >= step->length) {
            at->done = skip / step->length;
            skip %= step->length;
        }
        ompi_strided_block strided;
        ompi_step part;
        if (skip || !take_whole(at, bytes, &strided)) {
            int64_t here = at->displacement + step->displacement + at->done++ * step->stride;
            if (step->body) {
                const ompi_step *first = step->body->steps, *end = first + step->body->step_count;
                *++at = (frame){.body = step->body,
                                .step = skip ? find_step(first, end, skip) : first,
                                .end = end,
                                .displacement = here,
                                .done = 0};
                skip -= at->step->start;
                continue;
            }
            part = (ompi_step){.length = OPAL_MIN(step->length - skip, bytes),
                               .count = 1,
                               .element = step->element};
            strided = (ompi_strided_block){.blocks = &part,
                                           .block_count = 1,
                                           .even = true,
                                           .length = part.length,
                                           .displacement = here + skip,
                                           .count = 1,
                                           .stride = 0};
            skip = 0;
        }
        OPAL_ASSERT(strided.count * strided.length <= bytes);
        if (!visit(context, &strided))
            return false;
        bytes -= strided.count * strided.length;
    }
    return true;
}

bool ompi_program_run(const ompi_step *program, int64_t offset, int64_t bytes,
                      bool (*visit)(void *context, const ompi_strided_block *strided),
                      void *context)
{
    if (program->length == 0)
        return true;
    frame usual[16];
    size_t depth = 1 + (program->body ? program->body->depth : 0);
    frame *stack = depth <= OPAL_LENGTH(usual) ? usual : opal_resize(NULL, depth, sizeof *stack);
    stack[0] = (frame){.step = program, .end = program + 1};
    bool finished = run(stack, offset, bytes, visit, context);
    if (stack != usual)
        free(stack);
    return finished;
}
