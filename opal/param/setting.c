/* Gathers the user's settings from the files and the environment. */
#include "opal/param/setting.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "opal/param/file.h"
#include "opal/param/text.h"
#include "opal/util/message.h"
#include "opal/util/paths.h"

enum { FILE_MOST_MIB = 1 };

/* Lists the names whose SONDE_MCA_ variables stand for --mca options. */
static const char OPTIONS_VARIABLE[] = "SONDE_COMMAND_LINE_PARAMS";

static opal_setting *settings;
static int setting_count, setting_room;
static int readings;
static bool is_early;

const opal_setting *opal_setting_at(int index)
{
    return index < setting_count ? &settings[index] : NULL;
}

bool opal_setting_beats(const opal_setting *a, const opal_setting *b)
{
    return a->source != b->source ? a->source > b->source : !a->foreign && b->foreign;
}

const opal_setting *opal_setting_find(const char *name)
{
    const opal_setting *best = NULL;
    for (int i = 0; i < setting_count; i++)
        if (strcmp(settings[i].name, name) == 0 &&
            !(best && opal_setting_beats(best, &settings[i])))
            best = &settings[i];
    return best;
}

void opal_setting_add(const opal_setting *setting)
{
    opal_setting copy = *setting;
    copy.name = opal_strdup(setting->name);
    copy.value = opal_strdup(setting->value);
    copy.origin = opal_strdup(setting->origin);
    if (setting_count == setting_room) {
        setting_room = 2 * setting_room + 8;
        settings = opal_resize(settings, setting_room, sizeof *settings);
    }
    settings[setting_count++] = copy;
}

static void keep_only(int count)
{
    while (setting_count > count) {
        opal_setting *last = &settings[--setting_count];
        free(last->name);
        free(last->value);
        free(last->origin);
    }
}

bool opal_settings_quiet(void)
{
    const char *rank = getenv("PMIX_RANK") ? getenv("PMIX_RANK") : getenv("PMI_RANK");
    return is_early || readings > 1 || getenv("SONDE_LAUNCHER") || (rank && strcmp(rank, "0") != 0);
}

/* Takes all of a file's settings, or none. */
static opal_verdict take_lines(opal_text_file *file, const char *path, opal_param_source source,
                               bool foreign)
{
    int count_before = setting_count;
    for (opal_param_line line; opal_param_file_next(file, &line);) {
        if (line.fault && foreign) /* Open MPI's files may hold lines that only it understands */
            continue;
        if (line.fault) {
            keep_only(count_before);
            return opal_unavailable("cannot read line %d of %s: %s.", file->line, path, line.fault);
        }
        char *origin = opal_format("%s at line %d of %s", line.name, file->line, path);
        opal_setting_add(&(opal_setting){.name = (char *)line.name,
                                         .value = (char *)line.value,
                                         .origin = origin,
                                         .source = source,
                                         .foreign = foreign});
        free(origin);
    }
    return opal_available();
}

static opal_verdict read_file(const char *path, opal_param_source source, bool foreign)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* a named pipe must not hang us */
    if (fd < 0) {
        int error = errno;
        if (error != ENOENT && !opal_settings_quiet() && access(path, F_OK) == 0)
            opal_warn("ignores %s: %s.", path, strerror(error));
        return opal_available();
    }
    opal_text_file file;
    opal_verdict verdict = opal_text_file_read(&file, fd, FILE_MOST_MIB)
                               ? take_lines(&file, path, source, foreign)
                               : opal_unavailable("cannot read %s: %s.", path, file.error);
    free(file.text);
    close(fd);
    return verdict;
}

static opal_verdict read_files(void)
{
    static const struct {
        const char *name;
        opal_param_source source;
        bool foreign;
    } files[] = {
        {"openmpi-mca-params.conf", OPAL_SOURCE_SYSTEM_FILE, true},
        {"mca-params.conf", OPAL_SOURCE_SYSTEM_FILE, false},
        {"sonde-mca-params.conf", OPAL_SOURCE_SYSTEM_FILE, false},
        {".openmpi/mca-params.conf", OPAL_SOURCE_USER_FILE, true},
        {".sonde/mca-params.conf", OPAL_SOURCE_USER_FILE, false},
    };
    opal_verdict first = opal_available();
    for (size_t i = 0; i < OPAL_LENGTH(files); i++) {
        bool users = files[i].source == OPAL_SOURCE_USER_FILE;
        const char *folder = users ? secure_getenv("HOME") : opal_path(OPAL_SYSCONFDIR);
        if (!folder)
            continue;
        char *path = opal_format("%s/%s", folder, files[i].name);
        opal_verdict verdict = read_file(path, files[i].source, files[i].foreign);
        if (first.ok)
            first = verdict;
        free(path);
    }
    return first;
}

static void read_variable(const char *variable, const char *prefix, bool foreign)
{
    if (!opal_text_after(variable, prefix) || !strchr(variable, '='))
        return;
    char *copy = opal_strdup(variable), *value = copy;
    char *name = strsep(&value, "=") + strlen(prefix);
    const char *options = getenv(OPTIONS_VARIABLE);
    bool is_option = !foreign && options && opal_words_find(options, name) >= 0;
    char *origin = is_option ? opal_format("--mca %s", name) : opal_strdup(copy);
    opal_text_lower(name);
    opal_setting_add(
        &(opal_setting){.name = name,
                        .value = opal_param_unwrap(value),
                        .origin = origin,
                        .source = is_option ? OPAL_SOURCE_COMMAND_LINE : OPAL_SOURCE_ENVIRONMENT,
                        .foreign = foreign});
    free(origin);
    free(copy);
}

void opal_param_export(const char *name, const char *value)
{
    const char *earlier = getenv(OPTIONS_VARIABLE);
    char *names = opal_strdup(earlier ? earlier : "");
    char *variable = opal_format("SONDE_MCA_%s", name);
    opal_words_add(&names, name);
    if (!*name || setenv(variable, value, true) != 0 || setenv(OPTIONS_VARIABLE, names, true) != 0)
        opal_fatal("cannot take \"%s\" as the name of a parameter.", name);
    free(variable);
    free(names);
}

opal_verdict opal_settings_read(void)
{
    readings += !is_early;
    keep_only(0);
    opal_verdict verdict = read_files();
    /* A set-user-id program must not load plugins from where its caller says. */
    for (char **variable = environ; variable && *variable && !getauxval(AT_SECURE); variable++) {
        read_variable(*variable, "OMPI_MCA_", true);
        read_variable(*variable, "PRTE_MCA_", true);
        read_variable(*variable, "SONDE_MCA_", false);
    }
    opal_aliases_translate();
    opal_network_aliases_translate();
    return verdict;
}

void opal_settings_read_early(void)
{
    is_early = true;
    opal_settings_read();
    is_early = false;
}
