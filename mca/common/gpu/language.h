/* The instructions in which template.c writes every kernel. Each component spells them in its
 * vendor's language.
 *
 * A value is a 64-bit integer, a float or a double, and lies in a register. A truth is the integer
 * 0 or 1. In a spelling, $0 is the result's register and $1 to $3 are the operands'. $t is the type
 * of the last operand, or with none of the result. $m is a type in memory, and $n a number. */
#ifndef MCA_COMMON_GPU_LANGUAGE_H
#define MCA_COMMON_GPU_LANGUAGE_H

#include "opal/framework/gpu.h"

#define GPU_KERNEL_NAME "sonde_kernel"

typedef enum gpu_class { GPU_INTEGER, GPU_FLOAT, GPU_DOUBLE, GPU_CLASSES } gpu_class;

typedef enum gpu_instruction {
    GPU_BEGIN, /* with $n registers of each class */
    GPU_END,
    GPU_LABEL,
    GPU_JUMP,
    GPU_JUMP_UNLESS,

    GPU_ARGUMENT,
    GPU_THREAD, /* its index in its block */
    GPU_BLOCK,
    GPU_BLOCKS,
    GPU_CONSTANT,
    GPU_SELECT, /* $1 ? $2 : $3 */

    /* On integers, which wrap and are unsigned. */
    GPU_ADD,
    GPU_SUBTRACT,
    GPU_MULTIPLY,
    GPU_DIVIDE,
    GPU_AND,
    GPU_OR,
    GPU_XOR,
    GPU_EQUAL,
    GPU_LESS,
    GPU_SIGNED_LESS,

    /* On the others. Each rounds by itself, as on the host. */
    GPU_REAL_ADD,
    GPU_REAL_SUBTRACT,
    GPU_REAL_MULTIPLY,
    GPU_REAL_DIVIDE,
    GPU_REAL_EQUAL,
    GPU_REAL_LESS,
    GPU_REAL_CONSTANT, /* of the integer $n */
    GPU_FLOAT_FROM_BITS,
    GPU_BITS_OF_FLOAT,

    /* $1 is the address. Integers are extended or cut, and halves are floats in a register. */
    GPU_LOAD,
    GPU_STORE,
    GPU_LOAD_HALF,
    GPU_STORE_HALF,
    GPU_COPY_16, /* aligned bytes, to $1 from $2 */

    GPU_INSTRUCTIONS
} gpu_instruction;

typedef struct gpu_language {
    const char *spellings[GPU_INSTRUCTIONS];
    const char *registers[GPU_CLASSES]; /* with $n for the number */
    const char *types[GPU_CLASSES];
    const char *memory_types[OPAL_GPU_FORMATS]; /* none for half and bfloat16 */
} gpu_language;

extern const gpu_language gpu_vendor_language;

/* The text of a kernel, which the caller frees. */
char *gpu_write_kernel(const gpu_language *language, const opal_kernel_spec *spec);

#endif
