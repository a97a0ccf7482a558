/* sonde-exec: runs a program on Sonde, whichever MPI it was built with, where mpirun does not. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "config.h"
#include "ompi/bindings/dropin/redirect.h"
#include "opal/param/param.h"
#include "opal/registry/registry.h"
#include "opal/util/message.h"

enum { USAGE_ERROR = 2, NOT_EXECUTABLE = 126, NOT_FOUND = 127 };

static const char usage[] =
    "usage: sonde-exec PROGRAM [ARGUMENT...]\n\n"
    "Runs a program that was built with Open MPI, MPICH or Intel MPI on Sonde,\n"
    "alone or as in \"srun sonde-exec PROGRAM\". mpirun does this by itself.\n";

int main(int count, char **arguments)
{
    const char *first = count > 1 ? arguments[1] : "-";
    if (strcmp(first, "--help") == 0 || strcmp(first, "-h") == 0)
        return fputs(usage, stdout) < 0;
    if (strcmp(first, "--version") == 0)
        return puts("sonde-exec (" PACKAGE_NAME ") " PACKAGE_VERSION) < 0;
    bool dashes = strcmp(first, "--") == 0 && count > 2;
    if (*first == '-' && !dashes) {
        fputs(usage, stderr);
        return USAGE_ERROR;
    }
    char **command = arguments + 1 + dashes;

    opal_verdict verdict = opal_params_check();
    if (!verdict.ok)
        opal_fatal("%s", verdict.reason);
    char *setting =
        sonde_redirect_setting(strchr(*command, '/') ? *command : NULL, getenv("LD_AUDIT"));
    if (setting)
        putenv(setting); /* which unsets a bare name */
    execvp(*command, command);
    int error = errno;
    opal_warn("cannot run \"%s\": %s.", *command, strerror(error));
    return error == ENOENT ? NOT_FOUND : NOT_EXECUTABLE;
}
