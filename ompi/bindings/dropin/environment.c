/* Finds out which MPI an environment's libraries were built for, for a program that takes any. */
#include "ompi/bindings/dropin/environment.h"

#include <dirent.h>

/* Extension modules lie this many folders below site-packages at most, as in petsc4py/lib. */
enum { PACKAGE_DEPTH = 2 };

typedef ompi_abi entry_reader(int folder, const char *name, int depth);

/* mpi4py's wheel cannot use the standard ABI, so a library that has it tells nothing. */
static ompi_abi unless_standard(ompi_abi abi)
{
    return abi == OMPI_ABI_STANDARD ? OMPI_ABI_NONE : abi;
}

ompi_abi dropin_abi_installed_in(const char *folder)
{
    /* Where there are several, the link names the default. Without it, that is Open MPI. */
    static const char *const names[] = {"libmpi.so", "libmpi.so.40", "libmpi.so.12",
                                        "libmpich.so.12"};
    int fd = bare_open(AT_FDCWD, folder, O_PATH | O_DIRECTORY);
    if (fd < 0)
        return OMPI_ABI_NONE;
    ompi_abi abi = OMPI_ABI_NONE;
    for (size_t i = 0; !abi && i < OPAL_LENGTH(names); i++)
        abi = unless_standard(ompi_abi_of_file(fd, names[i], DT_SONAME));
    bare_close(fd);
    return abi;
}

ompi_abi dropin_abi_installed_along(const char *folders)
{
    static bare_text folder;
    ompi_abi abi = OMPI_ABI_NONE;
    while (!abi && folders) {
        const char *next = bare_past(folders, ":");
        folder.length = 0;
        bare_add(&folder, folders, next ? next - 1 : NULL);
        abi = dropin_abi_installed_in(folder.characters);
        folders = next;
    }
    return abi;
}

/* Reads a folder's entries until one tells an ABI. */
static ompi_abi search_folder(int parent, const char *path, entry_reader *read_entry, int depth)
{
    int fd = bare_open(parent, path, O_RDONLY | O_DIRECTORY);
    if (fd < 0)
        return OMPI_ABI_NONE;
    _Alignas(struct dirent64) char entries[4096];
    ompi_abi abi = OMPI_ABI_NONE;
    long bytes;
    while (!abi && (bytes = bare_call(SYS_getdents64, fd, (long)entries, sizeof entries, 0)) > 0) {
        for (long offset = 0; !abi && offset < bytes;) {
            const struct dirent64 *entry = (const struct dirent64 *)(entries + offset);
            abi = read_entry(fd, entry->d_name, depth);
            offset += entry->d_reclen;
        }
    }
    bare_close(fd);
    return abi;
}

static ompi_abi read_package_entry(int folder, const char *name, int depth)
{
    const char *after_suffix = bare_past(name, ".so");
    if (after_suffix && !*after_suffix)
        return unless_standard(ompi_abi_of_file(folder, name, DT_NEEDED));
    /* A package's name has no dot. mpi4py's wheel has a module for each ABI. */
    if (depth == 0 || bare_past(name, ".") || bare_equal(name, "__pycache__") ||
        bare_equal(name, "mpi4py"))
        return OMPI_ABI_NONE;
    return search_folder(folder, name, read_package_entry, depth - 1);
}

static ompi_abi read_python_entry(int folder, const char *name, int depth)
{
    static bare_text packages;
    if (!bare_after(name, "python"))
        return OMPI_ABI_NONE;
    packages.length = 0;
    bare_add(&packages, name, NULL);
    bare_add(&packages, "/site-packages", NULL);
    return search_folder(folder, packages.characters, read_package_entry, depth);
}

ompi_abi dropin_abi_of_python_packages(const char *folder)
{
    return search_folder(AT_FDCWD, folder, read_python_entry, PACKAGE_DEPTH);
}

/* Debian builds them all for one MPI, whichever libmpi.so names, and they depend on its mpi4py. */
ompi_abi dropin_abi_of_system_python(void)
{
    return search_folder(AT_FDCWD, "/usr/lib/python3/dist-packages/mpi4py", read_package_entry, 0);
}
