/* Host files, and Slurm's counts of tasks. */
/* fuzz: ompi/tools/mpirun/placement/hostfile.c ompi/tools/mpirun/placement/lines.c
 * ompi/tools/mpirun/placement/this_host.c
 * ompi/tools/mpirun/texts.c opal/util/text_file.c */
#include "ompi/tools/mpirun/placement/hostfile.h"

#include "check.h"
#include "opal/util/text_file.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes);

/* A million hosts take too long for a fuzzer. */
static bool has_wide_ranges(const uint8_t *data, size_t bytes)
{
    int digits = 0;
    const uint8_t *open = memchr(data, '[', bytes);
    for (const uint8_t *at = open; open && at < data + bytes; at++)
        digits += *at >= '0' && *at <= '9';
    return digits > 5;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    if (has_wide_ranges(data, bytes))
        return 0;
    host_list list = {0};
    opal_text_file file;
    CHECK(opal_text_file_decode(&file, data, bytes));
    for (char *line; (line = opal_text_file_next(&file)) && hosts_read_line(&list, line).ok;)
        continue;
    free(file.text);
    char *text = memcpy(allocate(bytes + 1, 1), data, bytes);
    hosts_read_slurm_counts(&list, text);
    free(text);
    for (const host_entry *host = list.items; host && host < list.items + list.count; host++) {
        CHECK(host->slots > 0 && hosts_find(&list, host->name) == host);
        CHECK(host->name[0] && host->name[0] != '-' && !strpbrk(host->name, " \t\n$`'\"\\;,&|"));
    }
    hosts_free(&list);
    return 0;
}
