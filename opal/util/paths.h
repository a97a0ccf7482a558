/* Where the installation is, worked out from where libsonde was loaded, so the tree can move. */
#ifndef OPAL_UTIL_PATHS_H
#define OPAL_UTIL_PATHS_H

#include "opal/util/base.h"

typedef enum opal_folder {
    OPAL_PREFIX,
    OPAL_BINDIR,
    OPAL_LIBDIR,
    OPAL_PLUGINDIR,
    OPAL_INCLUDEDIR,
    OPAL_SYSCONFDIR,
} opal_folder;

/* An absolute path, valid until exit. Any thread may call. */
OPAL_API const char *opal_path(opal_folder folder);

#endif
