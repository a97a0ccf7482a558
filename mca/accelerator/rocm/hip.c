/* The template's instructions in HIP C++, for hipRTC. The compiler turns the arrays into registers.
 */
#include "mca/common/gpu/language.h"

const gpu_language gpu_vendor_language = {
    .registers = {"i[$n]", "f[$n]", "d[$n]"},
    .types = {"unsigned long", "float", "double"},
    .memory_types = {"signed char", "short", "int", "long", "unsigned char", "unsigned short",
                     "unsigned", "unsigned long", NULL, NULL, "float", "double"},
    .spellings = {
        [GPU_BEGIN] = "#define AT(type, address) (*(type *)(address))\n"
                      "typedef unsigned long sonde_wide __attribute__((vector_size(16)));\n"
                      "extern \"C\" __global__ void " GPU_KERNEL_NAME "(\n"
                      "    unsigned long a0, unsigned long a1, unsigned long a2,\n"
                      "    unsigned long a3, unsigned long a4, unsigned long a5)\n"
                      "{\n"
                      "unsigned long i[$n]; float f[$n]; double d[$n]; unsigned w;",
        [GPU_END] = "}",
        [GPU_LABEL] = "L$n:;",
        [GPU_JUMP] = "goto L$n;",
        [GPU_JUMP_UNLESS] = "if (!$1) goto L$n;",

        [GPU_ARGUMENT] = "$0 = a$n;",
        [GPU_THREAD] = "$0 = threadIdx.x;",
        [GPU_BLOCK] = "$0 = blockIdx.x;",
        [GPU_BLOCKS] = "$0 = gridDim.x;",
        [GPU_CONSTANT] = "$0 = $n;",
        [GPU_SELECT] = "$0 = $1 ? $2 : $3;",

        [GPU_ADD] = "$0 = $1 + $2;",
        [GPU_SUBTRACT] = "$0 = $1 - $2;",
        [GPU_MULTIPLY] = "$0 = $1 * $2;",
        [GPU_DIVIDE] = "$0 = $1 / $2;",
        [GPU_AND] = "$0 = $1 & $2;",
        [GPU_OR] = "$0 = $1 | $2;",
        [GPU_XOR] = "$0 = $1 ^ $2;",
        [GPU_EQUAL] = "$0 = $1 == $2;",
        [GPU_LESS] = "$0 = $1 < $2;",
        [GPU_SIGNED_LESS] = "$0 = (long)$1 < (long)$2;",

        [GPU_REAL_ADD] = "$0 = $1 + $2;",
        [GPU_REAL_SUBTRACT] = "$0 = $1 - $2;",
        [GPU_REAL_MULTIPLY] = "$0 = $1 * $2;",
        [GPU_REAL_DIVIDE] = "$0 = $1 / $2;",
        [GPU_REAL_EQUAL] = "$0 = $1 == $2;",
        [GPU_REAL_LESS] = "$0 = $1 < $2;",
        [GPU_REAL_CONSTANT] = "$0 = $n;",
        [GPU_FLOAT_FROM_BITS] = "w = $1; __builtin_memcpy(&$0, &w, 4);",
        [GPU_BITS_OF_FLOAT] = "__builtin_memcpy(&w, &$1, 4); $0 = w;",

        [GPU_LOAD] = "$0 = AT($m, $1);",
        [GPU_STORE] = "AT($m, $1) = $2;",
        [GPU_LOAD_HALF] = "$0 = AT(_Float16, $1);",
        [GPU_STORE_HALF] = "AT(_Float16, $1) = $2;",
        [GPU_COPY_16] = "AT(sonde_wide, $1) = AT(sonde_wide, $2);",
    }};
