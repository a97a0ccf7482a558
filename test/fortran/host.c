/* Loads the libraries in the variable PLUGINS with RTLD_LOCAL, as Python does, and runs each. It
 * knows nothing of MPI: the first library starts it. With FORTRAN_MAIN the program is Fortran's. */
#include <dlfcn.h>

#include "check.h"

static void *load(const char *path)
{
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        check_failed(__FILE__, __LINE__, dlerror());
    return library;
}

void run_plugins(void);

void run_plugins(void)
{
    void *plugins[16] = {NULL};
    int count = 0;
    const char *given = getenv("PLUGINS");
    char *paths = strdup(given ? given : "");
    for (char *path = strtok(paths, " "); path; path = strtok(NULL, " "))
        plugins[count++] = load(path);
    free(paths);
#ifndef FORTRAN_MAIN
    ((int (*)(int *, char ***))dlsym(plugins[0], "MPI_Init"))(NULL, NULL);
#endif
    for (int i = 0; i < count; i++) {
        void (*use_sentinels)(void) = dlsym(plugins[i], "use_sentinels");
        if (use_sentinels)
            use_sentinels();
    }
#ifndef FORTRAN_MAIN
    ((int (*)(void))dlsym(plugins[0], "MPI_Finalize"))();
#endif
}

#ifndef FORTRAN_MAIN
int main(void)
{
    run_plugins();
}
#endif
