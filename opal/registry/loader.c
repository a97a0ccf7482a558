/* Calls of the dynamic loader, without the lock. */
#include "opal/registry/loader.h"

#include "opal/progress/lock.h"

static _Thread_local bool had_lock;

/* A tool that has only one thread does not take the lock, and must not be left holding it. */
void opal_loading_begin(void)
{
    had_lock = opal_the_lock.skipped || opal_the_lock.mutex_held;
    if (had_lock)
        opal_unlock();
}

void opal_loading_end(void)
{
    if (had_lock)
        opal_lock();
}

void *opal_dlopen(const char *name, int flags)
{
    opal_loading_begin();
    void *library = dlopen(name, flags);
    opal_loading_end();
    return library;
}

void *opal_dlsym(void *library, const char *name)
{
    opal_loading_begin();
    void *address = dlsym(library, name);
    opal_loading_end();
    return address;
}

void opal_dlclose(void *library)
{
    opal_loading_begin();
    dlclose(library);
    opal_loading_end();
}

const char *opal_file_of(const void *address)
{
    Dl_info found;
    opal_loading_begin();
    bool known = dladdr(address, &found);
    opal_loading_end();
    return known ? found.dli_fname : NULL;
}
