/* The dynamic loader, for callers that hold the lock or are the only thread.
 *
 * The loader has a lock of its own, which it holds while a library's constructors run, and those
 * may call MPI. So each of these gives up our lock meanwhile, as must any call of another library
 * that loads modules. dl_iterate_phdr() and dlerror() do not wait for constructors. */
#ifndef OPAL_REGISTRY_LOADER_H
#define OPAL_REGISTRY_LOADER_H

#include <dlfcn.h>

#include "opal/util/base.h"

OPAL_API void *opal_dlopen(const char *name, int flags);
OPAL_API void *opal_dlsym(void *library, const char *name);
OPAL_API void opal_dlclose(void *library);

/* The file that an address was loaded from, or NULL. */
OPAL_API const char *opal_file_of(const void *address);

/* These give up the lock for such a call of another library, and take it back. */
OPAL_API void opal_loading_begin(void);
OPAL_API void opal_loading_end(void);

#endif
