/* Finds plugin files, and loads those that are whole and of our version. */
#include "opal/registry/plugin.h"

#include <dirent.h>
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "opal/param/setting.h"
#include "opal/param/text.h"
#include "opal/registry/loader.h"
#include "opal/util/message.h"
#include "opal/util/paths.h"

enum { MAX_SEGMENTS = 64 }; /* a linker makes about ten */

static opal_plugin_file *plugins;
static int plugin_count;
static _Thread_local opal_plugin_record *being_probed;

opal_plugin_file *opal_plugin_at(int index)
{
    return index < plugin_count ? &plugins[index] : NULL;
}

const opal_plugin_record *opal_registry_record(int index)
{
    return index < plugin_count ? &plugins[index].record : NULL;
}

/* Takes a file if its name is mca_FRAMEWORK_COMPONENT.so. */
static void consider(const char *folder, const char *file)
{
    const char *rest = opal_text_after(file, "mca_"), *suffix = strrchr(file, '.');
    if (!rest || !suffix || strcmp(suffix, ".so") != 0)
        return;
    for (opal_framework framework = 0; framework < OPAL_FRAMEWORKS; framework++) {
        const char *name = opal_text_after(rest, opal_frameworks[framework].name);
        if (!name || *name++ != '_' || name == suffix)
            continue;
        plugins = opal_resize(plugins, plugin_count + 1, sizeof *plugins);
        plugins[plugin_count++] =
            (opal_plugin_file){.record = {.framework = framework,
                                          .name = opal_format("%.*s", (int)(suffix - name), name),
                                          .path = opal_format("%s/%s", folder, file),
                                          .verdict = opal_available()}};
    }
}

static void scan_folder(const char *folder, bool warn)
{
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, NULL, versionsort);
    if (count < 0 && warn && *folder)
        opal_warn("cannot search \"%s\" for plugins: %s.", folder, strerror(errno));
    for (int i = 0; i < count; i++) {
        consider(folder, entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
}

void opal_plugins_scan(bool warn)
{
    while (plugin_count > 0) {
        opal_plugin_record *last = &plugins[--plugin_count].record;
        free(last->name);
        free(last->path);
        free(last->help);
        free(last->library);
        free(last->library_version);
    }
    char *folders = opal_strdup(opal_component_path);
    for (char *rest = folders; rest;)
        scan_folder(strsep(&rest, ":"), warn);
    free(folders);
    scan_folder(opal_path(OPAL_PLUGINDIR), false);
}

static bool fits(uint64_t offset, uint64_t bytes, uint64_t file_size)
{
    return offset <= file_size && bytes <= file_size - offset;
}

/* The loader maps what the headers promise, and dies of SIGBUS if the file is shorter. */
static const char *find_damage(int fd)
{
    static const char TRUNCATED[] = "it is truncated";
    struct stat file;
    Elf64_Ehdr header;
    if (fstat(fd, &file) != 0 || pread(fd, &header, sizeof header, 0) != sizeof header ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return "it has no valid ELF header";
    if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_phentsize != sizeof(Elf64_Phdr))
        return "it is not a 64-bit ELF library";
    if (!fits(header.e_shoff, (uint64_t)header.e_shnum * header.e_shentsize, file.st_size))
        return TRUNCATED;
    Elf64_Phdr parts[MAX_SEGMENTS];
    ssize_t bytes = OPAL_MIN(header.e_phnum, MAX_SEGMENTS) * sizeof *parts;
    if (pread(fd, parts, bytes, header.e_phoff) != bytes)
        return TRUNCATED;
    for (size_t i = 0; i < bytes / sizeof *parts; i++)
        if (!fits(parts[i].p_offset, parts[i].p_filesz, file.st_size))
            return TRUNCATED;
    return NULL;
}

static opal_verdict check_file(const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return opal_unavailable("cannot open the plugin: %s", strerror(errno));
    const char *damage = find_damage(fd);
    close(fd);
    return damage ? opal_unavailable("the plugin is corrupt: %s", damage) : opal_available();
}

static opal_verdict check_component(const opal_component *component,
                                    const opal_plugin_record *record)
{
    if (!component)
        return opal_unavailable("the file is not a plugin: it lacks the symbol opal_plugin");
    if (component->version != OPAL_PLUGIN_VERSION)
        return opal_unavailable("the plugin is for interface version %u, and we have version %d",
                                component->version, OPAL_PLUGIN_VERSION);
    if (strcmp(component->framework, opal_frameworks[record->framework].name) != 0 ||
        strcmp(component->name, record->name) != 0)
        return opal_unavailable("the file is misnamed: it holds the component %s/%s",
                                component->framework, component->name);
    return opal_available();
}

static opal_verdict map(const opal_plugin_record *record, void **handle,
                        const opal_component **component)
{
    opal_verdict verdict = check_file(record->path);
    if (!verdict.ok)
        return verdict;
    *handle = opal_dlopen(record->path, RTLD_NOW | RTLD_LOCAL);
    if (!*handle)
        return opal_unavailable("cannot load the plugin: %s", dlerror());
    *component = opal_dlsym(*handle, "opal_plugin");
    verdict = check_component(*component, record);
    if (!verdict.ok)
        opal_dlclose(*handle);
    return verdict;
}

/* A user's plugin replaces ours of the same name, but only if it loads. */
static opal_verdict check_not_hidden(const opal_plugin_file *plugin)
{
    for (opal_plugin_file *earlier = plugins; earlier < plugin; earlier++) {
        if (earlier->record.framework != plugin->record.framework ||
            strcmp(earlier->record.name, plugin->record.name) != 0 || !opal_plugin_load(earlier))
            continue;
        opal_plugin_unload(earlier);
        return opal_unavailable("it is hidden by %s", earlier->record.path);
    }
    return opal_available();
}

static void adopt(opal_plugin_file *plugin, void *handle, const opal_component *component)
{
    plugin->handle = handle;
    plugin->component = component;
    opal_text_replace(&plugin->record.help, component->help ? component->help : "");
    plugin->record.priority = component->priority;
    plugin->params = opal_params_bind(component->params, component->framework, component->name);
}

bool opal_plugin_load(opal_plugin_file *plugin)
{
    if (plugin->loads > 0) {
        plugin->loads++;
        return true;
    }
    void *handle = NULL;
    const opal_component *component = NULL;
    opal_verdict verdict = check_not_hidden(plugin);
    if (verdict.ok)
        verdict = map(&plugin->record, &handle, &component);
    if (!component || !verdict.ok) {
        plugin->record.verdict = verdict;
        return false;
    }
    if (plugin->loads++ == 0)
        adopt(plugin, handle, component);
    else
        opal_dlclose(handle); /* another thread was quicker */
    return true;
}

void opal_plugin_unload(opal_plugin_file *plugin)
{
    OPAL_ASSERT(plugin->loads > 0 && plugin->component);
    if (--plugin->loads > 0)
        return;
    opal_params_unbind(plugin->component->params);
    plugin->component = NULL;
    opal_dlclose(plugin->handle);
}

static bool put_on_record(opal_plugin_file *plugin, opal_verdict (*step)(void))
{
    opal_plugin_record *outer = being_probed; /* a component may acquire another framework */
    being_probed = &plugin->record;
    plugin->record.verdict = step();
    being_probed = outer;
    return plugin->record.verdict.ok;
}

bool opal_plugin_probe(opal_plugin_file *plugin)
{
    return put_on_record(plugin, plugin->component->probe ?: opal_available);
}

bool opal_plugin_open(opal_plugin_file *plugin)
{
    return !plugin->component->open || put_on_record(plugin, plugin->component->open);
}

void opal_registry_note_library(const void *symbol, const char *version)
{
    const char *file = being_probed ? opal_file_of(symbol) : NULL;
    if (!file)
        return;
    opal_text_replace(&being_probed->library, file);
    opal_text_replace(&being_probed->library_version, version);
}

bool opal_plugin_is_remote(const opal_plugin_file *plugin)
{
    const char *local = opal_frameworks[plugin->record.framework].local;
    return local && strcmp(plugin->record.name, local) != 0;
}
