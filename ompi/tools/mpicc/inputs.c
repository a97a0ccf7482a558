/* Finds the libraries and objects that a link command names, and reads their ABIs. */
#include "ompi/tools/mpicc/inputs.h"

#include <argz.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ompi/tools/mpicc/objects.h"
#include "opal/util/paths.h"

/* The value of an option such as -L, which is joined to it or is the next argument; or NULL. */
static const char *option_value(char *const *argument, const char *option)
{
    const char *rest = bare_after(argument[0], option);
    return rest && !*rest ? argument[1] : rest;
}

/* An argz vector. */
typedef struct folder_list {
    char *text;
    size_t length;
} folder_list;

/* The folders that the linker searches, in its order. */
static folder_list library_folders(int count, char *const *arguments)
{
    folder_list list = {0};
    for (int i = 0; i < count && arguments[i]; i++) {
        const char *folder = option_value(&arguments[i], "-L");
        if (folder)
            argz_add(&list.text, &list.length, folder);
    }
    argz_add(&list.text, &list.length, opal_path(OPAL_LIBDIR));
    argz_add_sep(&list.text, &list.length, getenv("LIBRARY_PATH") ?: "", ':');
    Dl_info libc; /* its folder's name differs between systems */
    if (dladdr((void *)fputs, &libc))
        argz_add(&list.text, &list.length,
                 strndupa(libc.dli_fname, basename(libc.dli_fname) - libc.dli_fname));
    argz_add_sep(&list.text, &list.length, "/usr/lib64:/usr/lib:/usr/local/lib", ':');
    return list;
}

static bool ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text), suffix_length = strlen(suffix);
    return length >= suffix_length && strcmp(text + length - suffix_length, suffix) == 0;
}

/* The file for -lNAME or -l:FILE, to be freed, or NULL. */
static char *find_library(folder_list folders, const char *name)
{
    static const char *const suffixes[] = {".so", ".a"};
    for (const char *folder = NULL; (folder = argz_next(folders.text, folders.length, folder));) {
        const char *slash = ends_with(folder, "/") ? "" : "/";
        for (size_t i = 0; i < OPAL_LENGTH(suffixes); i++) {
            char *path = *name == ':'
                             ? opal_format("%s%s%s", folder, slash, name + 1)
                             : opal_format("%s%slib%s%s", folder, slash, name, suffixes[i]);
            if (access(path, R_OK) == 0)
                return path;
            free(path);
        }
    }
    return NULL;
}

/* Returns the file's ABI if it is an MPI's own library. */
static ompi_abi survey_file(link_inputs *inputs, const char *path)
{
    ompi_abi built_for = OMPI_ABI_NONE;
    if (ends_with(path, ".o") || ends_with(path, ".a")) {
        object_abi object = object_abi_of(path);
        built_for = object.abi;
        inputs->has_unknown_abi |= object.may_call_mpi && !object.abi;
    } else if (strstr(basename(path), ".so")) {
        ompi_abi own = ompi_abi_of_file(AT_FDCWD, path, DT_SONAME);
        if (own)
            return own;
        built_for = ompi_abi_of_file(AT_FDCWD, path, DT_NEEDED);
    }
    if (built_for && !inputs->built_for[built_for])
        inputs->built_for[built_for] = opal_strdup(path);
    return OMPI_ABI_NONE;
}

link_inputs link_inputs_survey(int count, char *const *arguments)
{
    link_inputs inputs = {.is_library_of = opal_alloc(count + 1, sizeof(ompi_abi))};
    folder_list folders = library_folders(count, arguments);
    for (int i = 0; i < count; i++) {
        const char *name = option_value(&arguments[i], "-l");
        if (strcmp(arguments[i], "-o") == 0 || strcmp(arguments[i], "-Xlinker") == 0) {
            i++;
        } else if (name) {
            char *path = find_library(folders, name);
            ompi_abi abi = path ? survey_file(&inputs, path) : OMPI_ABI_NONE;
            free(path);
            inputs.is_library_of[i] = abi;
            if (name == arguments[i + 1])
                inputs.is_library_of[++i] = abi;
        } else if (arguments[i][0] != '-') {
            inputs.is_library_of[i] = survey_file(&inputs, arguments[i]);
        }
    }
    char *first = find_library(folders, "mpi");
    inputs.hides_our_library =
        first && ompi_abi_of_file(AT_FDCWD, first, DT_SONAME) != OMPI_ABI_STANDARD;
    free(first);
    free(folders.text);
    return inputs;
}

void link_inputs_release(link_inputs *inputs)
{
    for (ompi_abi abi = OMPI_ABI_NONE; abi < OMPI_ABIS; abi++)
        free(inputs->built_for[abi]);
    free(inputs->is_library_of);
}
