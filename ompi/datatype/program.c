/* Builds loop programs, as short as it can, and runs them from any byte. */
#include "ompi/datatype/program.h"

#include <stdlib.h>

#include "ompi/datatype/datatype.h"

/* A step with no more parts than this is written out, because flat bodies run fastest. */
enum { UNROLL_LIMIT = 8 };

/* Whether a block that starts `distance` after one of this length would continue it. */
static bool ends_at(const ompi_compiler *compiler, const ompi_datatype *element, int64_t length,
                    int64_t distance)
{
    if (compiler->granularity == OMPI_BYTES || element->dense)
        return distance == length;
    return distance % element->extent == 0 && distance / element->extent == length / element->size;
}

int64_t ompi_step_elements(const ompi_step *step)
{
    if (step->loop.body)
        return step->loop.body->elements;
    return step->length / step->element->size * step->element->shape.elements;
}

static void reserve(ompi_sequence *sequence, int64_t capacity)
{
    ompi_body *body =
        opal_resize(sequence->body, 1, sizeof *body + capacity * sizeof *body->blocks);
    if (!sequence->body)
        *body = (ompi_body){.depth = 1};
    if (body->loops)
        body->loops = opal_resize(body->loops, capacity, sizeof *body->loops);
    *sequence = (ompi_sequence){.body = body, .capacity = capacity};
}

/* Adds a step, whose loop runs once until the caller changes it. */
static inline void push(ompi_sequence *sequence, int64_t displacement, int64_t length,
                        ompi_datatype *element)
{
    if (!sequence->body)
        reserve(sequence, OPAL_MAX(sequence->capacity, UNROLL_LIMIT));
    else if (sequence->body->step_count == sequence->capacity)
        reserve(sequence, 2 * sequence->capacity);
    ompi_body *body = sequence->body;
    if (body->loops)
        body->loops[body->step_count] = (ompi_loop){.count = 1};
    body->blocks[body->step_count++] =
        (ompi_block){.displacement = displacement, .length = length, .element = element};
}

void ompi_sequence_append_block(const ompi_compiler *compiler, ompi_sequence *sequence,
                                int64_t displacement, int64_t length, ompi_datatype *element)
{
    ompi_body *body = sequence->body;
    int64_t index = body ? body->step_count - 1 : 0;
    if (body && (compiler->granularity == OMPI_BYTES || body->blocks[index].element == element)) {
        ompi_block *last = &body->blocks[index];
        if (ends_at(compiler, element, last->length, displacement - last->displacement) &&
            (!body->loops || (!body->loops[index].body && body->loops[index].count == 1))) {
            last->length += length;
            return;
        }
    }
    push(sequence, displacement, length, element);
}

static void append_whole(const ompi_compiler *compiler, ompi_sequence *sequence, ompi_step step)
{
    if (ompi_step_is_block(&step)) {
        ompi_sequence_append_block(compiler, sequence, step.displacement, step.length,
                                   step.element);
        return;
    }
    push(sequence, step.displacement, step.length, step.element);
    ompi_body *body = sequence->body;
    if (!body->loops) {
        body->loops = opal_resize(NULL, sequence->capacity, sizeof *body->loops);
        for (int64_t i = 0; i < body->step_count; i++)
            body->loops[i] = (ompi_loop){.count = 1};
    }
    body->loops[body->step_count - 1] = step.loop;
}

void ompi_sequence_append(const ompi_compiler *compiler, ompi_sequence *sequence, ompi_step step)
{
    const ompi_loop *loop = &step.loop;
    if (step.length == 0)
        return;
    if (loop->body && loop->count == 1 && loop->body->step_count <= UNROLL_LIMIT) {
        for (int64_t i = 0; i < loop->body->step_count; i++) {
            ompi_step part = ompi_body_step(loop->body, i);
            part.displacement += step.displacement;
            append_whole(compiler, sequence, part);
        }
    } else if (!loop->body && loop->count <= UNROLL_LIMIT) {
        for (int64_t i = 0; i < loop->count; i++)
            ompi_sequence_append_block(compiler, sequence,
                                       step.displacement + ompi_loop_offset(loop, i), step.length,
                                       step.element);
    } else {
        append_whole(compiler, sequence, step);
    }
}

/* Takes over the body of a sequence that has steps, and returns the step that runs it once. */
static ompi_step seal(ompi_compiler *compiler, ompi_sequence *sequence)
{
    if (sequence->capacity > OPAL_MAX(2 * sequence->body->step_count, UNROLL_LIMIT))
        reserve(sequence, sequence->body->step_count);
    ompi_body *body = sequence->body;
    int64_t origin = body->blocks[0].displacement, length = 0, elements = 0;
    bool even = !body->loops;
    for (int64_t i = 0; i < body->step_count; i++) {
        ompi_step step = ompi_body_step(body, i);
        OPAL_ASSERT(step.length > 0 && step.loop.count > 0);
        body->blocks[i].displacement -= origin; /* keeps every partial sum within the bounds */
        body->blocks[i].start = length;
        length += step.loop.count * step.length;
        if (compiler->granularity == OMPI_ELEMENTS)
            elements += step.loop.count * ompi_step_elements(&step);
        even &= step.length == body->blocks[0].length;
        if (step.loop.body)
            body->depth = OPAL_MAX(body->depth, step.loop.body->depth + 1);
    }
    /* At byte granularity the count matters only if the program serves both. Its elements are then
     * all of one type, which saves a division for each block. */
    body->element =
        body->loops && body->loops[0].body ? body->loops[0].body->element : body->blocks[0].element;
    body->elements = compiler->granularity == OMPI_BYTES ? length / body->element->size : elements;
    body->even = even;
    body->next = compiler->bodies;
    compiler->bodies = body;
    return (ompi_step){
        .displacement = origin, .length = length, .loop = {.count = 1, .body = body}};
}

static bool are_alike(const ompi_compiler *compiler, ompi_step one, ompi_step other)
{
    return one.length == other.length && one.loop.count == other.loop.count &&
           one.loop.body == other.loop.body && one.loop.indices == other.loop.indices &&
           (one.loop.count == 1 || one.loop.stride == other.loop.stride) &&
           (compiler->granularity == OMPI_BYTES || one.element == other.element);
}

ompi_step ompi_sequence_finish(ompi_compiler *compiler, ompi_sequence *sequence)
{
    ompi_body *body = sequence->body;
    if (!body)
        return (ompi_step){0};
    /* A body that is just its first step again and again, at one stride, becomes a loop. */
    const ompi_block *blocks = body->blocks;
    ompi_step first = ompi_body_step(body, 0);
    int64_t count = body->step_count;
    int64_t stride = count > 1 ? blocks[1].displacement - first.displacement : 0;
    for (int64_t i = 1; i < count; i++)
        if (blocks[i].displacement - blocks[i - 1].displacement != stride ||
            !are_alike(compiler, first, ompi_body_step(body, i)))
            return seal(compiler, sequence);
    ompi_bodies_free(body);
    return ompi_step_repeat(compiler, first, count, stride);
}

/* An equal step whose loop runs once, and so can be replaced. */
static ompi_step as_one(ompi_compiler *compiler, ompi_step step)
{
    if (step.loop.count == 1)
        return step;
    ompi_sequence inner = {0};
    ompi_sequence_append(compiler, &inner, step);
    return inner.body ? seal(compiler, &inner) : step;
}

ompi_step ompi_step_repeat(ompi_compiler *compiler, ompi_step step, int64_t count, int64_t stride)
{
    if (count == 0 || step.length == 0)
        return (ompi_step){0};
    if (count == 1)
        return step;
    int64_t reach;
    if (step.loop.count > 1 && !step.loop.indices &&
        !__builtin_mul_overflow(step.loop.count, step.loop.stride, &reach) && reach == stride) {
        step.loop.count *= count;
        return step;
    }
    step = as_one(compiler, step);
    if (!step.loop.body && ends_at(compiler, step.element, step.length, stride))
        step.length *= count;
    else
        step.loop = (ompi_loop){.count = count, .stride = stride, .body = step.loop.body};
    return step;
}

ompi_step ompi_step_scatter(ompi_compiler *compiler, ompi_step step, int64_t count, int64_t stride,
                            const int64_t *indices)
{
    OPAL_ASSERT(count > 1 && stride != 0 && step.length > 0);
    step = as_one(compiler, step);
    step.displacement += indices[0] * stride;
    step.loop =
        (ompi_loop){.count = count, .stride = stride, .indices = indices, .body = step.loop.body};
    return step;
}

void ompi_bodies_free(ompi_body *bodies)
{
    while (bodies) {
        ompi_body *next = bodies->next;
        free(bodies->loops);
        free(bodies);
        bodies = next;
    }
}

/* A place in one body. */
typedef struct frame {
    const ompi_body *body; /* NULL around the program itself */
    int64_t displacement;  /* of the body */
    int64_t index;         /* of the step in it */
    ompi_step step;
    int64_t done; /* repetitions of the step */
} frame;

static void go_to(frame *at, int64_t index)
{
    at->index = index;
    at->step = ompi_body_step(at->body, index);
    at->done = 0;
}

/* The last of the steps from `first` on that starts at or before this packed byte. */
static int64_t find_step(const ompi_body *body, int64_t first, int64_t offset)
{
    if (body->even)
        return OPAL_MIN(offset / body->blocks->length, body->step_count - 1);
    for (int64_t end = body->step_count; end - first > 1;) {
        int64_t middle = first + (end - first) / 2;
        if (body->blocks[middle].start <= offset)
            first = middle;
        else
            end = middle;
    }
    return first;
}

/* Extends a whole block of a flat body by those after it that lie within `bytes`. */
static void take_blocks(frame *at, int64_t bytes, ompi_strided_block *strided)
{
    const ompi_block *blocks = at->body->blocks;
    int64_t first = at->index, limit = blocks[first].start + bytes;
    int64_t last = find_step(at->body, first, limit);
    if (blocks[last].start + blocks[last].length > limit)
        last--;
    strided->blocks = &blocks[first];
    strided->block_count = last - first + 1;
    strided->even = at->body->even;
    strided->length = blocks[last].start + blocks[last].length - blocks[first].start;
    strided->displacement = at->displacement;
    go_to(at, last);
}

/* Extends a whole repetition of a block, or of a flat body, by those that lie within `bytes`. */
static void take_repetitions(const frame *at, int64_t bytes, ompi_strided_block *strided)
{
    const ompi_loop *loop = &at->step.loop;
    int64_t left = loop->count - at->done;
    strided->loop.count = left * strided->length <= bytes ? left : bytes / strided->length;
    strided->loop.stride = loop->stride;
    strided->loop.indices = loop->indices ? loop->indices + at->done : NULL;
    if (loop->body) {
        strided->blocks = loop->body->blocks;
        strided->block_count = loop->body->step_count;
        strided->even = loop->body->even;
    }
}

/* `at` is the outermost frame of a stack that is deep enough. */
static bool run(frame *at, int64_t skip, int64_t bytes,
                bool (*visit)(void *context, const ompi_strided_block *strided), void *context)
{
    while (bytes > 0) {
        const ompi_step *step = &at->step;
        const ompi_body *inner = step->loop.body;
        if (at->done == step->loop.count) {
            if (!at->body)
                break;
            if (at->index + 1 < at->body->step_count)
                go_to(at, at->index + 1);
            else
                at--;
            continue;
        }
        if (skip >= step->length) {
            at->done = skip / step->length;
            skip %= step->length;
        }
        int64_t here =
            at->displacement + step->displacement + ompi_loop_offset(&step->loop, at->done);
        bool whole = skip == 0 && step->length <= bytes;
        if (inner && (!whole || inner->loops)) {
            at->done++;
            at++;
            at->body = inner;
            at->displacement = here;
            go_to(at, skip ? find_step(inner, 0, skip) : 0);
            skip -= inner->blocks[at->index].start;
            continue;
        }
        ompi_block one = {.length = OPAL_MIN(step->length - skip, bytes), .element = step->element};
        ompi_strided_block strided = {.blocks = &one,
                                      .block_count = 1,
                                      .even = true,
                                      .length = one.length,
                                      .displacement = here + skip,
                                      .loop.count = 1};
        if (whole && at->body && !at->body->loops)
            take_blocks(at, bytes, &strided);
        else if (whole)
            take_repetitions(at, bytes, &strided);
        at->done += strided.loop.count;
        OPAL_ASSERT(strided.loop.count * strided.length <= bytes);
        if (!visit(context, &strided))
            return false;
        bytes -= strided.loop.count * strided.length;
        skip = 0;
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
    size_t depth = 1 + (program->loop.body ? program->loop.body->depth : 0);
    frame *stack = depth <= OPAL_LENGTH(usual) ? usual : opal_resize(NULL, depth, sizeof *stack);
    stack->body = NULL;
    stack->displacement = stack->done = 0;
    stack->step = *program;
    bool finished = run(stack, offset, bytes, visit, context);
    if (stack != usual)
        free(stack);
    return finished;
}
