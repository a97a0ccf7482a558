/* Drives the registry as its arguments say: +FRAMEWORK acquires, -FRAMEWORK releases, "widen" asks
 * for the network transports, "discover" learns all parameters, and NAME=VALUE writes one. */
#include "opal/registry/registry.h"
#include "check.h"

static opal_framework framework_named(const char *name)
{
    opal_framework framework = 0;
    while (framework < OPAL_FRAMEWORKS && strcmp(opal_framework_name(framework), name) != 0)
        framework++;
    CHECK(framework < OPAL_FRAMEWORKS);
    return framework;
}

static opal_verdict obey(char *command)
{
    if (command[0] == '+')
        return opal_registry_acquire(framework_named(command + 1));
    if (strcmp(command, "discover") == 0)
        return opal_params_discover();
    if (command[0] == '-') {
        opal_registry_release(framework_named(command + 1));
    } else if (strcmp(command, "widen") == 0) {
        opal_registry_widen(OPAL_TRANSPORT);
    } else {
        int index = opal_param_find(strsep(&command, "="));
        CHECK(index >= 0);
        return opal_param_write(index, command);
    }
    return opal_available();
}

int main(int count, char **arguments)
{
    int failures = 0;
    for (int i = 1; i < count; i++) {
        opal_verdict verdict = obey(arguments[i]);
        if (!verdict.ok)
            fprintf(stderr, "%s\n", verdict.reason);
        failures += !verdict.ok;
    }
    puts("end");
    return failures;
}
