/* Lists the loaded objects by the MPI ABI that they were built for, and says how to make it one. */
#include "ompi/bindings/dropin/mixing.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ompi/bindings/dropin/linkage.h"
#include "ompi/diagnose/text.h"
#include "opal/framework/pm.h"
#include "opal/progress/lock.h"
#include "opal/util/message.h"

enum { MOST_NAMED = 3 };

/* What a process holds of one ABI. The names are the loader's. */
typedef struct abi_use {
    const char *library;             /* the MPI's own, or NULL */
    const char *callers[MOST_NAMED]; /* the first objects that were built for it */
    int caller_count;
    bool has_wheel; /* one of them is a module of mpi4py's wheel, which can take another ABI */
} abi_use;

static int note_library(struct dl_phdr_info *object, size_t size, void *result)
{
    abi_use *uses = result;
    if (!strstr(basename(object->dlpi_name), "libmpi"))
        return 0;
    ompi_abi abi = ompi_abi_of_file(AT_FDCWD, object->dlpi_name, DT_SONAME);
    if (abi && !uses[abi].library)
        uses[abi].library = object->dlpi_name;
    return 0;
}

static bool names_mpi_symbol(const ompi_linkage *file)
{
    char *strings = calloc(OPAL_MIN(file->string_bytes, (size_t)INT32_MAX) + 1, 1);
    if (!strings)
        return true;
    ssize_t bytes =
        pread(file->fd, strings, OPAL_MIN(file->string_bytes, (size_t)INT32_MAX), file->strings);
    bool found = false;
    for (const char *name = strings; !found && name - strings < bytes; name += strlen(name) + 1)
        found = strncasecmp(name, "mpi_", 4) == 0 || strncasecmp(name, "pmpi_", 5) == 0;
    free(strings);
    return found;
}

static int note_caller(struct dl_phdr_info *object, size_t size, void *result)
{
    const char *name = *object->dlpi_name ? object->dlpi_name : program_invocation_name;
    int fd = open(*object->dlpi_name ? name : "/proc/self/exe", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return 0;
    ompi_linkage file;
    ompi_linkage_read(&file, fd);
    ompi_abi abi = ompi_linkage_abi(&file, DT_NEEDED);
    if (abi && !ompi_linkage_abi(&file, DT_SONAME) && names_mpi_symbol(&file)) {
        abi_use *use = (abi_use *)result + abi;
        if (use->caller_count < MOST_NAMED)
            use->callers[use->caller_count] = name;
        use->caller_count++;
        use->has_wheel |= strstr(name, "mpi4py/MPI.mpich.") || strstr(name, "mpi4py/MPI.openmpi.");
    }
    close(fd);
    return 0;
}

/* Returns whether there are several ABIs, and only then looks for their callers. */
static bool find_uses(abi_use uses[OMPI_ABIS])
{
    dl_iterate_phdr(note_library, uses);
    int count = 0;
    for (ompi_abi abi = OMPI_ABI_STANDARD; abi < OMPI_ABIS; abi++)
        count += uses[abi].library != NULL;
    if (count > 1)
        dl_iterate_phdr(note_caller, uses);
    return count > 1;
}

static void print_use(FILE *out, ompi_abi abi, const abi_use *use)
{
    fprintf(out, "%s has %s", basename(use->library), ompi_abi_names_of(abi)->phrase);
    for (int i = 0; i < OPAL_MIN(use->caller_count, MOST_NAMED); i++)
        fprintf(out, "%s%s", i == 0 ? ", and is used by " : ", ", use->callers[i]);
    if (use->caller_count > MOST_NAMED)
        fprintf(out, " and %d more", use->caller_count - MOST_NAMED);
    fputs(".\n", out);
}

/* How hard it is to move an ABI's callers to another. What has the standard ABI was built here, and
 * a program is more often the user's own than its libraries are. */
static int effort_to_move(ompi_abi abi, const abi_use *use)
{
    if (use->has_wheel)
        return 0;
    if (abi == OMPI_ABI_STANDARD)
        return 1;
    return use->callers[0] == program_invocation_name ? 2 : 3;
}

static void print_cure(FILE *out, const abi_use uses[OMPI_ABIS])
{
    ompi_abi from = OMPI_ABI_NONE, to = OMPI_ABI_NONE;
    for (ompi_abi abi = OMPI_ABI_STANDARD; abi < OMPI_ABIS; abi++) {
        if (!uses[abi].library)
            continue;
        int effort = effort_to_move(abi, &uses[abi]);
        if (!from || effort < effort_to_move(from, &uses[from]))
            from = abi;
        if (!to || effort >= effort_to_move(to, &uses[to]))
            to = abi;
    }
    const ompi_abi_names *target = ompi_abi_names_of(to);
    if (uses[from].has_wheel && to != OMPI_ABI_STANDARD) {
        fprintf(out, "Set MPI4PY_LIBMPI=%s, so that mpi4py takes %s too.", target->library,
                target->phrase);
    } else if (uses[from].has_wheel) {
        fputs("Build mpi4py with Sonde's mpicc: pip install --no-binary mpi4py mpi4py.", out);
    } else {
        fprintf(out,
                "Compile and link %s again for %s: give Sonde's wrappers -abi=%s, or set "
                "SONDE_ABI=%s. Or rebuild the others for %s.",
                uses[from].caller_count ? uses[from].callers[0] : "the program", target->phrase,
                target->option, target->option, ompi_abi_names_of(from)->phrase);
    }
}

static char *describe(const abi_use uses[OMPI_ABIS])
{
    ompi_text text;
    FILE *out = ompi_text_open(&text);
    for (ompi_abi abi = OMPI_ABI_STANDARD; abi < OMPI_ABIS; abi++)
        if (uses[abi].library)
            print_use(out, abi, &uses[abi]);
    print_cure(out, uses);
    return ompi_text_close(&text);
}

char *ompi_describe_mixed_abis(void)
{
    abi_use uses[OMPI_ABIS] = {0};
    return find_uses(uses) ? describe(uses) : NULL;
}

void ompi_stop_if_abis_are_mixed(const char *noun)
{
    abi_use uses[OMPI_ABIS] = {0};
    if (!find_uses(uses))
        return;
    int called = 0;
    for (ompi_abi abi = OMPI_ABI_STANDARD; abi < OMPI_ABIS; abi++)
        called += uses[abi].caller_count > 0;
    if (called > 1)
        opal_fatal("mixes MPI ABIs, and a call got a handle that is no %s in the call's ABI.\n%s",
                   noun, describe(uses));
}

static bool lie_in_one_object(const Dl_info *object, const void *address)
{
    Dl_info other;
    return address && dladdr(address, &other) && other.dli_fbase == object->dli_fbase;
}

void sonde_stop_if_interposed(void (*init)(void))
{
    Dl_info first;
    if (!dladdr((void *)init, &first))
        return;
    ompi_abi abi = ompi_abi_of_file(AT_FDCWD, first.dli_fname, DT_SONAME);
    if (abi != OMPI_ABI_OPENMPI && abi != OMPI_ABI_MPICH)
        return;
    /* One of our drop-ins notices a foreign handle when it gets one. */
    if (lie_in_one_object(&first, dlsym(RTLD_DEFAULT, "sonde_dropin_standard_integer")))
        return;
    abi_use uses[OMPI_ABIS] = {0};
    if (!find_uses(uses) || uses[OMPI_ABI_STANDARD].caller_count == 0)
        return;

    opal_lock();
    (void)opal_pm_open(); /* so that one rank speaks for the job, if there is a launcher */
    opal_fatal("mixes MPI ABIs, and the calls that are meant for Sonde would go to %s.\n%s",
               first.dli_fname, describe(uses));
}
