/* Calls of the dynamic loader, without the lock. */
#include "opal/loader.h"

#include "opal/lock.h"

void *opal_dlopen(const char *name, int flags)
{
    opal_unlock();
    void *library = dlopen(name, flags);
    opal_lock();
    return library;
}

void *opal_dlsym(void *library, const char *name)
{
    opal_unlock();
    void *address = dlsym(library, name);
    opal_lock();
    return address;
}

void opal_dlclose(void *library)
{
    opal_unlock();
    dlclose(library);
    opal_lock();
}

const char *opal_file_of(const void *address)
{
    Dl_info found;
    opal_unlock();
    bool known = dladdr(address, &found);
    opal_lock();
    return known ? found.dli_fname : NULL;
}

void opal_loading_begin(void)
{
    opal_unlock();
}

void opal_loading_end(void)
{
    opal_lock();
}
