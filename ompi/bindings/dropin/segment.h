/* Reads the program headers of an ELF file, which may hold anything. */
#ifndef OMPI_BINDINGS_DROPIN_SEGMENT_H
#define OMPI_BINDINGS_DROPIN_SEGMENT_H

#include <elf.h>

#include "ompi/bindings/dropin/bare.h"

typedef struct ompi_segments {
    size_t count;
    Elf64_Phdr items[64];
} ompi_segments;

/* Yields none unless it is a 64-bit ELF file. */
static inline void ompi_segments_read(ompi_segments *segments, int fd)
{
    Elf64_Ehdr header;
    segments->count = 0;
    if (bare_read(fd, &header, sizeof header, 0) != sizeof header ||
        header.e_ident[EI_MAG0] != ELFMAG0 || header.e_ident[EI_MAG1] != ELFMAG1 ||
        header.e_ident[EI_CLASS] != ELFCLASS64)
        return;
    ssize_t bytes = bare_read(fd, segments->items, sizeof segments->items, (off_t)header.e_phoff);
    if (bytes > 0)
        segments->count = OPAL_MIN(header.e_phnum, (size_t)bytes / sizeof(Elf64_Phdr));
}

/* The first of this type, or NULL. */
static inline const Elf64_Phdr *ompi_segment(const ompi_segments *segments, uint32_t type)
{
    for (size_t i = 0; i < segments->count; i++)
        if (segments->items[i].p_type == type)
            return &segments->items[i];
    return NULL;
}

#endif
