/* A component that reports each step of its life on standard output, and fails where the variable
 * FAIL says, as in "open NAME". FRAMEWORK, NAME and PRIORITY come from the compiler's flags. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "opal/registry/registry.h"

#ifndef FRAMEWORK
#define FRAMEWORK smsc
#define NAME sample
#define PRIORITY 1
#endif
#ifdef OTHER_VERSION
#undef OPAL_PLUGIN_VERSION
#define OPAL_PLUGIN_VERSION 9999
#endif

#define QUOTED(word) #word
#define TEXT_OF(macro) QUOTED(macro)
#define PARAM(suffix) TEXT_OF(FRAMEWORK) "_" TEXT_OF(NAME) "_" suffix
#define COMPONENT(...) OPAL_COMPONENT(__VA_ARGS__)

static bool flag;
static int64_t count, size;
static int colour;
static const char *text;

static const opal_param params[] = {
    {PARAM("flag"), OPAL_PARAM_BOOL, &flag, "no", .level = 1, .help = "A flag"},
    {PARAM("count"), OPAL_PARAM_INT, &count, "3", .min = -5, .max = 50, .level = 3,
     .help = "A count"},
    {PARAM("size"), OPAL_PARAM_SIZE, &size, "4K", .level = 5, .help = "A size"},
    {PARAM("colour"), OPAL_PARAM_CHOICE, &colour, "red", "red,green", .level = 7, .help = "A hue"},
    {PARAM("text"), OPAL_PARAM_TEXT, &text, "none", .level = 9, .help = "A text"},
    {0},
};

static opal_verdict step(const char *what)
{
    const char *failure = getenv("FAIL");
    bool fails = failure && strcmp(failure, what) == 0;
    if (getenv("TRACE"))
        printf("%s%s\n", what, fails ? " fails" : "");
    return fails ? opal_unavailable("told to fail") : opal_available();
}

__attribute__((constructor)) static void on_load(void)
{
    step("load " TEXT_OF(NAME));
}

__attribute__((destructor)) static void on_unload(void)
{
    step("unload " TEXT_OF(NAME));
}

static opal_verdict probe(void)
{
    opal_registry_note_library(opal_available, "1.2.3");
    return step("probe " TEXT_OF(NAME));
}

static opal_verdict on_open(void)
{
    if (getenv("SHOW"))
        printf("%d %lld %lld %d %s\n", flag, (long long)count, (long long)size, colour, text);
    return step("open " TEXT_OF(NAME));
}

static void on_close(void)
{
    step("close " TEXT_OF(NAME));
}

COMPONENT(FRAMEWORK, NAME, .help = "For tests", .priority = PRIORITY, .params = params,
          .probe = probe, .open = on_open, .close = on_close);
