/* Strided copies by kernels, which take any number of rows of any width in one launch. */
#include <stdlib.h>
#include <string.h>

#include "opal/framework/gpu.h"

enum {
    WIDEST_WORD = 16,
    FEW_COPIES = 4, /* launching each is faster than sending a table */
};

/* The widest word to which every row is aligned. */
static int word_of(const opal_strided *copies, int64_t count)
{
    uint64_t bits = WIDEST_WORD;
    for (const opal_strided *copy = copies; copy < copies + count; copy++) {
        bits |= (uintptr_t)copy->to | (uintptr_t)copy->from | copy->width;
        if (copy->rows > 1)
            bits |= copy->to_pitch | copy->from_pitch;
    }
    return (int)(bits & -bits);
}

static opal_kernel_arguments arguments_of(const opal_strided *copy, int word)
{
    uint64_t in_row = copy->width / word;
    return (opal_kernel_arguments){{in_row * copy->rows, (uintptr_t)copy->to, (uintptr_t)copy->from,
                                    in_row, copy->to_pitch, copy->from_pitch}};
}

/* Fills `table`, and returns the arguments for its copy at `on_device`. */
static opal_kernel_arguments tabulate(opal_kernel_arguments *table, const void *on_device,
                                      const opal_strided *copies, int64_t count, int word)
{
    uint64_t before = 0;
    for (int64_t i = 0; i < count; i++) {
        table[i] = arguments_of(&copies[i], word);
        uint64_t words = table[i].words[0];
        table[i].words[0] = before;
        before += words;
    }
    return (opal_kernel_arguments){{before, (uintptr_t)on_device, count}};
}

/* Copies of several shapes, with pitches of both signs, from the image's first half to its
 * second. Their table is at its end. */
static bool prove(opal_trial *trial, const void *unused)
{
    enum { COPIES = 5, SPAN = OPAL_TRIAL_BYTES / 12 & -WIDEST_WORD, HALF = OPAL_TRIAL_BYTES / 2 };
    static const struct {
        int width, rows, to_pitch, from_pitch;
    } shapes[COPIES] = {
        {3, 210, 3, 2}, {1, 1, 0, 0}, {7, 40, -9, 7}, {601, 1, 0, 0}, {2, 9, 5, -4}};
    int word = trial->kernel->spec.extent;
    opal_strided copies[COPIES];
    for (int64_t i = 0; i < COPIES; i++)
        copies[i] = (opal_strided){.to = trial->device + HALF + i * SPAN +
                                         (shapes[i].to_pitch < 0 ? SPAN - 8L * word : 0),
                                   .from = trial->device + (i + 1) * SPAN,
                                   .width = (int64_t)shapes[i].width * word,
                                   .rows = shapes[i].rows,
                                   .to_pitch = (int64_t)shapes[i].to_pitch * word,
                                   .from_pitch = (int64_t)shapes[i].from_pitch * word};
    size_t table_at = OPAL_TRIAL_BYTES - COPIES * sizeof(opal_kernel_arguments);
    opal_kernel_arguments listed =
        tabulate((void *)(trial->image + table_at), trial->device + table_at, copies, COPIES, word);

    char *expected = memcpy(opal_alloc(1, OPAL_TRIAL_BYTES), trial->image, OPAL_TRIAL_BYTES);
    for (const opal_strided *copy = copies; copy < copies + COPIES; copy++) {
        for (int64_t row = 0; row < copy->rows; row++)
            memcpy(expected + ((char *)copy->to - trial->device) + row * copy->to_pitch,
                   expected + ((const char *)copy->from - trial->device) + row * copy->from_pitch,
                   copy->width);
        if (trial->kernel->spec.kind == OPAL_KERNEL_COPY)
            opal_trial_run(trial, arguments_of(copy, word));
    }
    if (trial->kernel->spec.kind == OPAL_KERNEL_COPY_LIST)
        opal_trial_run(trial, listed);
    bool agrees = memcmp(expected, trial->image, OPAL_TRIAL_BYTES) == 0;
    free(expected);
    return agrees;
}

/* It waits, since the table must outlast the kernel. */
static bool copy_listed(const opal_gpu_kernel *kernel, const opal_strided *copies, int64_t count)
{
    void *context = kernel->context;
    int64_t bytes = count * (int64_t)sizeof(opal_kernel_arguments);
    void *on_device = opal_gpu_scratch_take(context, bytes);
    if (!on_device)
        return false;
    opal_kernel_arguments *table = opal_resize(NULL, count, sizeof *table);
    opal_kernel_arguments arguments =
        tabulate(table, on_device, copies, count, kernel->spec.extent);
    opal_strided upload = {.to = on_device, .from = table, .width = bytes, .rows = 1};
    bool queued =
        !opal_accelerator->copy(context, &upload) && !opal_kernel_launch(kernel, arguments);
    bool finished = !opal_accelerator->finish(context);
    free(table);
    opal_gpu_scratch_give(on_device);
    return queued && finished;
}

bool opal_gpu_copy(void *context, const opal_strided *copies, int64_t count)
{
    opal_kernel_spec spec = {.kind = count > FEW_COPIES ? OPAL_KERNEL_COPY_LIST : OPAL_KERNEL_COPY,
                             .extent = word_of(copies, count)};
    const opal_gpu_kernel *kernel = opal_kernel_get(context, spec, prove, NULL);
    if (!kernel)
        return false;
    if (spec.kind == OPAL_KERNEL_COPY_LIST)
        return copy_listed(kernel, copies, count);
    for (int64_t i = 0; i < count; i++)
        if (opal_kernel_launch(kernel, arguments_of(&copies[i], spec.extent)))
            return false;
    return true;
}
