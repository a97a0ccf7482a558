/* An interpreter for as much of PTX as Sonde's kernels use, after NVIDIA's manual of it. It leaves
 * the declarations to the test that runs ptxas. */
#include <math.h>
#include <stdbool.h>

#include "check.h"
#include "gpu/stand_in_module.h"

enum { MOST_NAMES = 512, MOST_INSTRUCTIONS = 512, MOST_LABELS = 8 };
enum { THREAD = KERNEL_ARGUMENTS, BLOCK, BLOCKS }; /* these names come after the arguments */

typedef enum opcode {
    MOV,
    CVT,
    LD,
    ST,
    ADD,
    SUB,
    MUL,
    DIV,
    AND,
    OR,
    XOR,
    SETP,
    SELP,
    BRA,
    RET
} opcode;
static const char *const opcodes[] = {"mov", "cvt", "ld",  "st",   "add",  "sub", "mul", "div",
                                      "and", "or",  "xor", "setp", "selp", "bra", "ret"};

typedef struct type {
    char kind; /* b, u, s or f */
    int bits;
} type;

typedef struct instruction {
    opcode code;
    type type, source; /* the second is that of a conversion's operand */
    char test[3];
    bool is_vector;
    int guard, label; /* 0 for no guard */
    int operands[4];
} instruction;

/* Constants have names and values like registers. */
typedef struct module {
    char names[MOST_NAMES][24];
    uint64_t values[MOST_NAMES];
    int name_count, count, labels[MOST_LABELS];
    instruction instructions[MOST_INSTRUCTIONS];
} module;

/* Halves are converted by hand, since not every compiler has them. Each binade has 1024 steps. */
enum { HALF_SIGN = 0x8000, HALF_INFINITY = 0x7c00, HALF_NAN = 0x7fff, STEPS = 1024 };

static double widen_half(uint64_t bits)
{
    int exponent = (int)(bits & HALF_INFINITY) / STEPS, steps = (int)(bits % STEPS);
    double size = exponent ? ldexp(STEPS + steps, exponent - 25) : ldexp(steps, -24);
    if ((bits & HALF_INFINITY) == HALF_INFINITY)
        size = steps ? NAN : INFINITY;
    return bits & HALF_SIGN ? -size : size;
}

static uint64_t round_to_half(double value)
{
    uint64_t sign = signbit(value) ? HALF_SIGN : 0;
    if (isnan(value) || fabs(value) >= 0x1p16)
        return isnan(value) ? HALF_NAN : sign | HALF_INFINITY;
    int exponent = fabs(value) < 0x1p-14 ? -14 : ilogb(value);
    return sign | (uint64_t)((exponent + 14) * STEPS + rint(ldexp(fabs(value), 10 - exponent)));
}

typedef union real {
    uint64_t bits;
    float single;
    double wide;
} real;

static double real_of(uint64_t bits, int width)
{
    real number = {bits};
    return width == 16 ? widen_half(bits) : width == 32 ? number.single : number.wide;
}

/* A double is wide enough that an operation on floats may round twice. */
static uint64_t bits_of(double value, int width)
{
    real number = {0};
    if (width == 16)
        number.bits = round_to_half(value);
    else if (width == 32)
        number.single = (float)value;
    else
        number.wide = value;
    return number.bits;
}

static uint64_t extended(uint64_t value, type as)
{
    int unused = 64 - as.bits;
    return as.kind == 's' ? (uint64_t)((int64_t)(value << unused) >> unused)
                          : value << unused >> unused;
}

/* Parsing */

static int intern(module *m, const char *name)
{
    for (int i = 0; i < m->name_count; i++)
        if (strcmp(m->names[i], name) == 0)
            return i;
    CHECK(m->name_count < MOST_NAMES && strlen(name) < sizeof *m->names);
    snprintf(m->names[m->name_count], sizeof *m->names, "%s", name);
    return m->name_count++;
}

static int parse_operand(module *m, const char *word, type as)
{
    if (*word == '%' || *word == 'a')
        return intern(m, word);
    char name[sizeof *m->names], *end;
    snprintf(name, sizeof name, "%s:%d", word, as.bits);
    int index = intern(m, name);
    m->values[index] =
        as.kind == 'f' ? bits_of(strtod(word, &end), as.bits) : (uint64_t)strtoll(word, &end, 10);
    CHECK(!*end);
    return index;
}

static int parse_label(const char *word)
{
    long label = strtol(word + 1, NULL, 10);
    CHECK(*word == 'L' && label >= 0 && label < MOST_LABELS);
    return (int)label;
}

static void parse_mnemonic(instruction *parsed, char *mnemonic)
{
    const char *part = strsep(&mnemonic, ".");
    while (strcmp(opcodes[parsed->code], part) != 0)
        CHECK(parsed->code++ < RET);
    while ((part = strsep(&mnemonic, "."))) {
        if (strchr("busf", *part) && part[1] >= '1' && part[1] <= '9')
            *(parsed->type.bits ? &parsed->source : &parsed->type) =
                (type){*part, (int)strtol(part + 1, NULL, 10)};
        else if (strcmp(part, "v2") == 0)
            parsed->is_vector = true;
        else if (strcmp(part, "param") == 0)
            parsed->code = MOV;
        else if (parsed->code == SETP && strlen(part) == 2 && strstr("eq ne lt", part))
            memcpy(parsed->test, part, 2);
        else
            CHECK(strcmp(part, "rn") == 0 || strcmp(part, "lo") == 0);
    }
}

static void parse_statement(module *m, char *text)
{
    static const char separators[] = " \n,[]{}";
    char *rest, *word = strtok_r(text, separators, &rest);
    for (; word && word[strlen(word) - 1] == ':'; word = strtok_r(NULL, separators, &rest))
        m->labels[parse_label(word)] = m->count;
    if (!word || strcmp(word, ".reg") == 0)
        return;
    CHECK(m->count < MOST_INSTRUCTIONS);
    instruction *parsed = &m->instructions[m->count++];
    if (*word == '@') {
        parsed->guard = intern(m, word + 1);
        word = strtok_r(NULL, separators, &rest);
    }
    parse_mnemonic(parsed, word);
    for (int i = 0; (word = strtok_r(NULL, separators, &rest)); i++) {
        CHECK(i < LENGTH(parsed->operands));
        if (parsed->code == BRA)
            parsed->label = parse_label(word);
        else
            parsed->operands[i] = parse_operand(m, word, parsed->type);
    }
}

void *module_load(const void *image)
{
    static const char *const given[] = {"a0", "a1",     "a2",       "a3",       "a4",
                                        "a5", "%tid.x", "%ctaid.x", "%nctaid.x"};
    keep_text(image);
    module *m = allocate(1, sizeof *m);
    for (int i = 0; i < LENGTH(given); i++)
        intern(m, given[i]);
    char *body = strdup(strchr(image, '{')), *rest = body;
    while (rest)
        parse_statement(m, strsep(&rest, ";"));
    free(body);
    return m;
}

/* Running */

static bool compare(const instruction *now, uint64_t a, uint64_t b)
{
    bool less = now->type.kind == 's' ? (int64_t)a < (int64_t)b : a < b, equal = a == b;
    if (now->type.kind == 'f') {
        CHECK(*now->test != 'n');
        less = real_of(a, now->type.bits) < real_of(b, now->type.bits);
        equal = real_of(a, now->type.bits) == real_of(b, now->type.bits);
    }
    return *now->test == 'l' ? less : equal == (*now->test == 'e');
}

static uint64_t compute_real(opcode code, double a, double b, int width)
{
    CHECK(code >= ADD && code <= DIV);
    return bits_of(code == ADD ? a + b : code == SUB ? a - b : code == MUL ? a * b : a / b, width);
}

static uint64_t compute(const instruction *now, uint64_t a, uint64_t b, uint64_t c)
{
    int width = now->type.bits;
    if (now->code == MOV || now->code == SELP)
        return now->code == MOV || c ? a : b;
    if (now->code == SETP)
        return compare(now, a, b);
    if (now->code == CVT) {
        CHECK((now->type.kind == 'f') == (now->source.kind == 'f'));
        return now->type.kind == 'f' ? bits_of(real_of(a, now->source.bits), width)
                                     : extended(a, now->source);
    }
    if (now->type.kind == 'f')
        return compute_real(now->code, real_of(a, width), real_of(b, width), width);
    switch (now->code) {
    case ADD:
        return a + b;
    case SUB:
        return a - b;
    case MUL:
        return a * b;
    case DIV:
        CHECK(b && now->type.kind == 'u');
        return a / b;
    case AND:
        return a & b;
    case OR:
        return a | b;
    default:
        return a ^ b;
    }
}

void module_run(void *loaded, thread_place place, const uint64_t *arguments)
{
    module *m = loaded;
    uint64_t *values = m->values;
    memcpy(values, arguments, KERNEL_ARGUMENTS * sizeof *values);
    values[THREAD] = place.thread;
    values[BLOCK] = place.block;
    values[BLOCKS] = place.blocks;
    for (int next = 0; m->instructions[next].code != RET;) {
        const instruction *now = &m->instructions[next++];
        const int *at = now->operands;
        if (now->guard && !values[now->guard])
            continue;
        if (now->code == BRA) {
            next = m->labels[now->label];
        } else if (now->code == LD) {
            uint64_t words[2] = {0};
            device_read(values[at[1 + now->is_vector]], words,
                        now->type.bits / 8 << now->is_vector);
            for (int i = 0; i <= now->is_vector; i++)
                values[at[i]] = extended(words[i], now->type);
        } else if (now->code == ST) {
            uint64_t words[] = {values[at[1]], values[at[2]]};
            device_write(values[at[0]], words, now->type.bits / 8 << now->is_vector);
        } else {
            values[at[0]] =
                extended(compute(now, values[at[1]], values[at[2]], values[at[3]]), now->type);
        }
    }
}
