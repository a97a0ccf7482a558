/* Reads the symbols that object files and archives need, and knows those of each ABI. */
#include "ompi/tools/mpicc/objects.h"

#include <ar.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

/* Predefined objects and common blocks. Functions tell nothing, as all ABIs have the same. */
static const struct {
    const char *name;
    ompi_abi abi;
} abi_symbols[] = {
#include "generated/sentinels/abi_symbols.h"
};

typedef struct contents {
    const char *start;
    size_t bytes;
} contents;

/* Empty unless it lies within the file. */
static contents part_of(contents file, uint64_t offset, uint64_t bytes)
{
    if (offset > file.bytes || bytes > file.bytes - offset)
        return (contents){file.start, 0};
    return (contents){file.start + offset, bytes};
}

/* It copies, since the members of an archive are not aligned. */
static bool read_item(contents table, size_t index, void *item, size_t size)
{
    if (index >= table.bytes / size)
        return false;
    memcpy(item, table.start + index * size, size);
    return true;
}

static bool starts_with(contents file, const char *text)
{
    return file.bytes >= strlen(text) && memcmp(file.start, text, strlen(text)) == 0;
}

static bool has_string(contents file, const char *string)
{
    return memmem(file.start, file.bytes, string, strlen(string) + 1);
}

/* A drop-in's ABI goes before the standard one. */
static void note_abi(object_abi *found, ompi_abi abi)
{
    if (found->abi == OMPI_ABI_NONE || found->abi == OMPI_ABI_STANDARD)
        found->abi = abi;
}

static void note_symbol(object_abi *found, const char *name)
{
    const char *function = name + (*name == 'p' || *name == 'P');
    found->may_call_mpi |= strncasecmp(function, "mpi_", 4) == 0;
    if (!strcasestr(name, "mpi") && !strcasestr(name, "sonde"))
        return;
    for (size_t i = 0; i < OPAL_LENGTH(abi_symbols); i++)
        if (strcmp(name, abi_symbols[i].name) == 0)
            note_abi(found, abi_symbols[i].abi);
}

static void survey_symbols(object_abi *found, contents symbols, contents names)
{
    Elf64_Sym symbol;
    for (size_t i = 0; read_item(symbols, i, &symbol, sizeof symbol); i++) {
        bool is_needed = symbol.st_shndx == SHN_UNDEF || symbol.st_shndx == SHN_COMMON;
        contents name = part_of(names, symbol.st_name, names.bytes - symbol.st_name);
        if (is_needed && memchr(name.start, '\0', name.bytes))
            note_symbol(found, name.start);
    }
}

/* Code for link-time optimisation keeps its symbols in the compiler's own format. */
static void survey_strings(object_abi *found, contents object)
{
    found->may_call_mpi = true;
    for (size_t i = 0; i < OPAL_LENGTH(abi_symbols); i++)
        if (has_string(object, abi_symbols[i].name))
            note_abi(found, abi_symbols[i].abi);
}

static void survey_object(object_abi *found, contents object)
{
    /* The marks that our headers for the drop-ins leave. */
    if (has_string(object, "sonde_openmpi_header"))
        note_abi(found, OMPI_ABI_OPENMPI);
    if (has_string(object, "sonde_mpich_header"))
        note_abi(found, OMPI_ABI_MPICH);
    if (starts_with(object, "BC\xc0\xde") || has_string(object, ".gnu.lto_.opts"))
        survey_strings(found, object);

    Elf64_Ehdr header;
    if (!starts_with(object, ELFMAG) || !read_item(object, 0, &header, sizeof header))
        return;
    contents sections = part_of(object, header.e_shoff, object.bytes - header.e_shoff);
    Elf64_Shdr section, names;
    if (!read_item(sections, 0, &section, sizeof section))
        return;
    size_t count = header.e_shnum ? header.e_shnum : section.sh_size; /* if there are very many */
    for (size_t i = 0; i < count && read_item(sections, i, &section, sizeof section); i++)
        if (section.sh_type == SHT_SYMTAB &&
            read_item(sections, section.sh_link, &names, sizeof names))
            survey_symbols(found, part_of(object, section.sh_offset, section.sh_size),
                           part_of(object, names.sh_offset, names.sh_size));
}

static void survey_archive(object_abi *found, contents archive)
{
    struct ar_hdr header;
    size_t offset = SARMAG;
    while (read_item(part_of(archive, offset, sizeof header), 0, &header, sizeof header)) {
        header.ar_fmag[0] = '\0'; /* which ends ar_size */
        size_t bytes = OPAL_MIN(strtoul(header.ar_size, NULL, 10), archive.bytes);
        survey_object(found, part_of(archive, offset + sizeof header, bytes));
        offset += sizeof header + bytes + bytes % 2;
    }
}

object_abi object_abi_of(const char *path)
{
    object_abi found = {OMPI_ABI_NONE, false};
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat about;
    void *start = MAP_FAILED;
    if (fd >= 0 && fstat(fd, &about) == 0)
        start = mmap(NULL, about.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (fd >= 0)
        close(fd);
    if (start == MAP_FAILED)
        return found;
    contents file = {start, about.st_size};
    if (starts_with(file, ARMAG))
        survey_archive(&found, file);
    else
        survey_object(&found, file);
    munmap(start, about.st_size);
    return found;
}
