/* Tells from an ELF file's dynamic section which MPI ABI it has or was built for. The file may hold
 * anything. The audit library uses this too, so it calls no C library. */
#ifndef OMPI_BINDINGS_DROPIN_LINKAGE_H
#define OMPI_BINDINGS_DROPIN_LINKAGE_H

#include "ompi/bindings/dropin/bare.h"
#include "ompi/bindings/dropin/segment.h"

typedef enum ompi_abi {
    OMPI_ABI_NONE,
    OMPI_ABI_STANDARD,
    OMPI_ABI_OPENMPI,
    OMPI_ABI_MPICH,
    OMPI_ABIS
} ompi_abi;

typedef struct ompi_abi_names {
    const char *option;  /* as the wrappers take it */
    const char *phrase;  /* for a message */
    const char *library; /* the soname of our C library */
} ompi_abi_names;

static inline const ompi_abi_names *ompi_abi_names_of(ompi_abi abi)
{
    static const ompi_abi_names names[OMPI_ABIS] = {
        [OMPI_ABI_STANDARD] = {"standard", "the standard ABI", "libmpi_abi.so.1"},
        [OMPI_ABI_OPENMPI] = {"openmpi", "Open MPI's ABI", "libmpi.so.40"},
        [OMPI_ABI_MPICH] = {"mpich", "MPICH's ABI", "libmpi.so.12"},
    };
    return &names[abi];
}

/* The ABI of an MPI's own library, be that ours or the real one. */
static inline ompi_abi ompi_abi_of_soname(const char *soname)
{
    static const struct {
        const char *soname;
        ompi_abi abi;
    } libraries[] = {
        {"libmpi_abi.so.1", OMPI_ABI_STANDARD},
        {"libmpifort_abi.so.1", OMPI_ABI_STANDARD},
        {"libmpi.so.40", OMPI_ABI_OPENMPI},
        {"libmpi_cxx.so.40", OMPI_ABI_OPENMPI},
        {"libmpi_mpifh.so.40", OMPI_ABI_OPENMPI},
        {"libmpi_usempi_ignore_tkr.so.40", OMPI_ABI_OPENMPI},
        {"libmpi_usempif08.so.40", OMPI_ABI_OPENMPI},
        {"libmpi.so.12", OMPI_ABI_MPICH},
        {"libmpicxx.so.12", OMPI_ABI_MPICH},
        {"libmpifort.so.12", OMPI_ABI_MPICH},
        {"libmpich.so.12", OMPI_ABI_MPICH},
        {"libmpichcxx.so.12", OMPI_ABI_MPICH},
        {"libmpichfort.so.12", OMPI_ABI_MPICH},
    };
    for (size_t i = 0; i < OPAL_LENGTH(libraries); i++)
        if (bare_equal(soname, libraries[i].soname))
            return libraries[i].abi;
    return OMPI_ABI_NONE;
}

/* It borrows the descriptor. A file that is not a dynamic one has no entries. */
typedef struct ompi_linkage {
    int fd;
    size_t count;
    Elf64_Dyn entries[256];
    off_t strings; /* where the string table lies in the file */
    size_t string_bytes;
} ompi_linkage;

static inline void ompi_linkage_read(ompi_linkage *file, int fd)
{
    ompi_segments segments;
    ompi_segments_read(&segments, fd);
    const Elf64_Phdr *dynamic = ompi_segment(&segments, PT_DYNAMIC);
    ssize_t bytes = 0;
    if (dynamic)
        bytes = bare_read(fd, file->entries, sizeof file->entries, (off_t)dynamic->p_offset);

    file->fd = fd;
    file->strings = 0;
    file->string_bytes = 0;
    uint64_t address = 0;
    for (file->count = 0; (ssize_t)((file->count + 1) * sizeof(Elf64_Dyn)) <= bytes;) {
        const Elf64_Dyn *entry = &file->entries[file->count++];
        if (entry->d_tag == DT_NULL)
            break;
        if (entry->d_tag == DT_STRTAB)
            address = entry->d_un.d_ptr;
        if (entry->d_tag == DT_STRSZ)
            file->string_bytes = entry->d_un.d_val;
    }
    for (const Elf64_Phdr *s = segments.items; s < segments.items + segments.count; s++)
        if (s->p_type == PT_LOAD && address - s->p_vaddr < s->p_filesz)
            file->strings = (off_t)(address - s->p_vaddr + s->p_offset);
}

/* The text of an entry such as DT_NEEDED, cut to fit. */
static inline const char *ompi_linkage_text(const ompi_linkage *file, size_t index, char *text,
                                            size_t size)
{
    off_t offset = (off_t)((uint64_t)file->strings + file->entries[index].d_un.d_val);
    ssize_t length = bare_read(file->fd, text, size - 1, offset);
    text[OPAL_MAX(length, 0)] = '\0';
    return text;
}

/* With DT_SONAME, the ABI of a file that is an MPI's own library. With DT_NEEDED, the ABI that the
 * file was built for; the standard one goes first, since our wrappers add it to whatever is linked.
 */
static inline ompi_abi ompi_linkage_abi(const ompi_linkage *file, int64_t tag)
{
    ompi_abi found = OMPI_ABI_NONE;
    for (size_t i = 0; i < file->count; i++) {
        char soname[64];
        if (file->entries[i].d_tag != tag)
            continue;
        ompi_abi abi = ompi_abi_of_soname(ompi_linkage_text(file, i, soname, sizeof soname));
        if (!found || abi == OMPI_ABI_STANDARD)
            found = abi;
    }
    return found;
}

/* The same for a path, which may be relative to a folder's descriptor or to AT_FDCWD. */
static inline ompi_abi ompi_abi_of_file(int folder, const char *path, int64_t tag)
{
    int fd = bare_open(folder, path, O_RDONLY | O_NONBLOCK);
    if (fd < 0)
        return OMPI_ABI_NONE;
    ompi_linkage file;
    ompi_linkage_read(&file, fd);
    ompi_abi abi = ompi_linkage_abi(&file, tag);
    bare_close(fd);
    return abi;
}

#endif
