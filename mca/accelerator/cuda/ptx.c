/* The template's instructions in PTX, which the driver compiles for whichever device it has. The
 * version and the target are the oldest that every supported driver and device take. */
#include "mca/common/gpu/language.h"

#define COMPARE(test) ("setp." test " %p, $1, $2; selp.u64 $0, 1, 0, %p;")
#define SPECIAL(name) ("mov.u32 %w, %" name "; cvt.u64.u32 $0, %w;")

const gpu_language gpu_vendor_language = {
    .registers = {"%i$n", "%f$n", "%d$n"},
    .types = {"u64", "f32", "f64"},
    .memory_types = {"s8", "s16", "s32", "s64", "u8", "u16", "u32", "u64", NULL, NULL, "f32",
                     "f64"},
    .spellings = {
        [GPU_BEGIN] = ".version 6.0\n"
                      ".target sm_35\n"
                      ".address_size 64\n"
                      ".visible .entry " GPU_KERNEL_NAME "(\n"
                      "    .param .u64 a0, .param .u64 a1, .param .u64 a2,\n"
                      "    .param .u64 a3, .param .u64 a4, .param .u64 a5)\n"
                      "{\n"
                      ".reg .u64 %i<$n>; .reg .f32 %f<$n>; .reg .f64 %d<$n>;\n"
                      ".reg .pred %p; .reg .b16 %h; .reg .b32 %w; .reg .u64 %x, %y;",
        [GPU_END] = "ret;\n}",
        [GPU_LABEL] = "L$n:",
        [GPU_JUMP] = "bra L$n;",
        [GPU_JUMP_UNLESS] = "setp.eq.u64 %p, $1, 0; @%p bra L$n;",

        [GPU_ARGUMENT] = "ld.param.u64 $0, [a$n];",
        [GPU_THREAD] = SPECIAL("tid.x"),
        [GPU_BLOCK] = SPECIAL("ctaid.x"),
        [GPU_BLOCKS] = SPECIAL("nctaid.x"),
        [GPU_CONSTANT] = "mov.u64 $0, $n;",
        [GPU_SELECT] = "setp.ne.u64 %p, $1, 0; selp.$t $0, $2, $3, %p;",

        [GPU_ADD] = "add.u64 $0, $1, $2;",
        [GPU_SUBTRACT] = "sub.u64 $0, $1, $2;",
        [GPU_MULTIPLY] = "mul.lo.u64 $0, $1, $2;",
        [GPU_DIVIDE] = "div.u64 $0, $1, $2;",
        [GPU_AND] = "and.b64 $0, $1, $2;",
        [GPU_OR] = "or.b64 $0, $1, $2;",
        [GPU_XOR] = "xor.b64 $0, $1, $2;",
        [GPU_EQUAL] = COMPARE("eq.u64"),
        [GPU_LESS] = COMPARE("lt.u64"),
        [GPU_SIGNED_LESS] = COMPARE("lt.s64"),

        /* An instruction that names its rounding is never fused with another. */
        [GPU_REAL_ADD] = "add.rn.$t $0, $1, $2;",
        [GPU_REAL_SUBTRACT] = "sub.rn.$t $0, $1, $2;",
        [GPU_REAL_MULTIPLY] = "mul.rn.$t $0, $1, $2;",
        [GPU_REAL_DIVIDE] = "div.rn.$t $0, $1, $2;",
        [GPU_REAL_EQUAL] = COMPARE("eq.$t"),
        [GPU_REAL_LESS] = COMPARE("lt.$t"),
        [GPU_REAL_CONSTANT] = "mov.$t $0, $n.0;",
        [GPU_FLOAT_FROM_BITS] = "cvt.u32.u64 %w, $1; mov.b32 $0, %w;",
        [GPU_BITS_OF_FLOAT] = "mov.b32 %w, $1; cvt.u64.u32 $0, %w;",

        [GPU_LOAD] = "ld.$m $0, [$1];",
        [GPU_STORE] = "st.$m [$1], $2;",
        [GPU_LOAD_HALF] = "ld.b16 %h, [$1]; cvt.f32.f16 $0, %h;",
        [GPU_STORE_HALF] = "cvt.rn.f16.f32 %h, $2; st.b16 [$1], %h;",
        [GPU_COPY_16] = "ld.v2.u64 {%x, %y}, [$2]; st.v2.u64 [$1], {%x, %y};",
    }};
