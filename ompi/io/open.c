/* Opening, closing and deleting files. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "generated/ft.h"
#include "generated/io.h"
#include "ompi/coll/coll.h"
#include "ompi/core/error.h"
#include "ompi/core/info.h"
#include "ompi/core/session.h"
#include "ompi/ft/ft.h"
#include "ompi/io/shared.h"
#include "opal/progress/lock.h"

/* Other MPIs choose a driver by these prefixes, so programs write them. */
static const char *without_prefix(const char *name)
{
    static const char *const prefixes[] = {
        "ufs:", "nfs:", "lustre:", "gpfs:", "xfs:", "panfs:", "pvfs2:", "beegfs:"};
    for (size_t i = 0; i < OPAL_LENGTH(prefixes); i++)
        if (strncasecmp(name, prefixes[i], strlen(prefixes[i])) == 0)
            return name + strlen(prefixes[i]);
    return name;
}

/* The result always contains a slash, which shared.c relies on to find the directory. */
static char *full_path(const char *name)
{
    if (*name == '/')
        return opal_strdup(name);
    char *directory = getcwd(NULL, 0);
    char *path = opal_format("%s/%s", directory ? directory : ".", name);
    free(directory);
    return path;
}

static int check_name(const char *name)
{
    return *without_prefix(name) ? MPI_SUCCESS : ompi_error(MPI_ERR_BAD_FILE, "filename is empty");
}

static int check_amode(int amode)
{
    int directions = MPI_MODE_RDONLY | MPI_MODE_WRONLY | MPI_MODE_RDWR;
    int options = MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_DELETE_ON_CLOSE |
                  MPI_MODE_UNIQUE_OPEN | MPI_MODE_SEQUENTIAL | MPI_MODE_APPEND;
    if (amode & ~(directions | options))
        return ompi_error(MPI_ERR_AMODE, "amode is %#x, which has unknown bits", amode);
    if (__builtin_popcount(amode & directions) != 1)
        return ompi_error(MPI_ERR_AMODE, "amode needs exactly one of MPI_MODE_RDONLY, "
                                         "MPI_MODE_WRONLY and MPI_MODE_RDWR");
    if ((amode & MPI_MODE_RDONLY) && (amode & (MPI_MODE_CREATE | MPI_MODE_EXCL)))
        return ompi_error(MPI_ERR_AMODE,
                          "amode has MPI_MODE_RDONLY with MPI_MODE_CREATE or MPI_MODE_EXCL");
    if ((amode & MPI_MODE_RDWR) && (amode & MPI_MODE_SEQUENTIAL))
        return ompi_error(MPI_ERR_AMODE, "amode has MPI_MODE_RDWR with MPI_MODE_SEQUENTIAL");
    return MPI_SUCCESS;
}

static void destroy_file(void *object)
{
    ompi_file *file = object;
    if (file->fd >= 0)
        close(file->fd);
    ompi_io_drop_view(file);
    ompi_release(file->memory_kinds);
    ompi_release(file->comm);
    pthread_mutex_destroy(&file->atomic_turn);
    free(file->spare.start);
    free(file->ranks_by_host);
    free(file->path);
    free(file->name);
    free(file);
}

static ompi_file *new_file(ompi_comm *comm, const char *name, int amode)
{
    ompi_file *file = opal_alloc(1, sizeof *file);
    ompi_object_init(file, OMPI_FILE, destroy_file);
    file->object.errhandler = ompi_retain(ompi_file_null.errhandler);
    file->comm = ompi_comm_private(comm);
    ompi_ft_bind(file->comm, comm, NULL, NULL);
    file->name = opal_strdup(name);
    file->path = full_path(without_prefix(name));
    file->fd = -1;
    file->amode = amode;
    pthread_mutex_init(&file->atomic_turn, NULL);
    opal_list_init(&file->nonblocking);
    ompi_io_default_view(file);
    return file;
}

static int open_flags(int amode, bool first)
{
    int flags = amode & MPI_MODE_RDONLY ? O_RDONLY : amode & MPI_MODE_WRONLY ? O_WRONLY : O_RDWR;
    if (first && (amode & MPI_MODE_CREATE))
        flags |= O_CREAT | (amode & MPI_MODE_EXCL ? O_EXCL : 0);
    return flags | O_CLOEXEC | O_NOCTTY;
}

/* The other ranks must be able to open a new file whatever its permissions. If those have to be
 * widened, `*mode` gets the ones to restore. */
static int open_descriptor(ompi_file *file, int permissions, int *mode)
{
    enum { OWNER = S_IRUSR | S_IWUSR };
    const char *path = without_prefix(file->name);
    int flags = open_flags(file->amode, file->comm->rank == 0);
    int asked = permissions < 0 ? 0666 : permissions;
    opal_unlock();
    int fd = flags & O_CREAT ? TEMP_FAILURE_RETRY(open(path, flags | O_EXCL, asked)) : -1;
    bool created = fd >= 0;
    if (!created)
        fd = TEMP_FAILURE_RETRY(open(path, flags, asked));
    struct stat facts;
    int cause = 0;
    if (fd < 0 || fstat(fd, &facts) != 0)
        cause = errno;
    else if (S_ISDIR(facts.st_mode))
        cause = EISDIR;
    else if (created && (facts.st_mode & OWNER) != OWNER && fchmod(fd, facts.st_mode | OWNER) == 0)
        *mode = (int)(facts.st_mode & ALLPERMS);
    opal_lock();
    file->fd = fd;
    return ompi_io_error(cause, "open", file->name);
}

/* This step is on the user's communicator, so that revoking it ends the call. Members that have
 * passed this step wait on the file's communicator, which must then be revoked too. */
static int check_everywhere(ompi_file *file, ompi_comm *parent)
{
    int error = check_amode(file->amode);
    if (!error)
        error = check_name(file->name);
    error = ompi_io_agree_on(parent, error, file->amode, "amode");
    if (error == MPIX_ERR_REVOKED)
        ompi_comm_revoke(file->comm);
    return error;
}

/* Rank 0 goes first, since only one may create the file. */
static int open_everywhere(ompi_file *file, int permissions)
{
    ompi_comm *comm = file->comm;
    int mode = -1;
    int error =
        ompi_io_agree(comm, comm->rank == 0 ? open_descriptor(file, permissions, &mode) : 0);
    if (!error)
        error =
            ompi_io_agree(comm, comm->rank != 0 ? open_descriptor(file, permissions, &mode) : 0);
    int cause = mode < 0 || fchmod(file->fd, mode) == 0 ? 0 : errno;
    if (!error)
        error = ompi_io_agree(comm, ompi_io_error(cause, "set the permissions of", file->name));
    return error;
}

/* Fills ranks_by_host, so that any number of aggregators spreads evenly over the hosts. */
static void order_ranks(ompi_file *file, const opal_hostmap *hosts)
{
    int *next = file->ranks_by_host = opal_alloc(hosts->size, sizeof *file->ranks_by_host);
    for (int local_rank = 0; local_rank < hosts->most; local_rank++)
        for (int host = 0; host < hosts->count; host++)
            if (local_rank < opal_hostmap_local_size(hosts, host))
                *next++ = opal_hostmap_rank(hosts, host, local_rank);
}

/* No rank leaves, and so none writes, before all have seen the size. */
static int move_to_end(ompi_file *file)
{
    int error = ompi_file_get_size(file, &file->position);
    if (!error && file->comm->rank == 0)
        error = ompi_shared_pointer_set(file, file->position);
    return ompi_io_agree(file->comm, error);
}

static int set_up(ompi_file *file, ompi_info *info)
{
    int permissions = ompi_io_permissions(info);
    const opal_hostmap *hosts = ompi_group_hostmap(file->comm->group);
    order_ranks(file, hosts);
    int error = open_everywhere(file, permissions);
    if (!error)
        error = ompi_shared_pointer_open(file);
    if (!error && (file->amode & MPI_MODE_APPEND))
        error = move_to_end(file);
    if (error)
        return error;
    ompi_io_default_hints(file, hosts->count);
    file->hints.permissions = permissions;
    file->memory_kinds = ompi_info_new();
    ompi_memory_kinds_inherit(file->memory_kinds, info, file->comm->session);
    return ompi_file_set_info(file, info);
}

int ompi_file_open(ompi_comm *comm, const char *filename, int amode, ompi_info *info,
                   ompi_file **fh)
{
    if (comm->remote)
        return ompi_error(MPI_ERR_COMM, "comm is an intercommunicator");
    ompi_file *file = new_file(comm, filename, amode);
    int error = check_everywhere(file, comm);
    if (!error)
        error = set_up(file, info);
    if (error) {
        ompi_ft_leave(file->comm);
        ompi_shared_pointer_close(file);
        ompi_release(file);
        return error;
    }
    ompi_coll_confirm(file->comm);
    *fh = file;
    return MPI_SUCCESS;
}

static int delete_path(const char *path, const char *name)
{
    opal_unlock();
    int cause = unlink(path) == 0 ? 0 : errno;
    opal_lock();
    return ompi_io_error(cause, "delete", name);
}

int ompi_file_delete(const char *filename, ompi_info *info)
{
    int error = check_name(filename);
    return error ? error : delete_path(without_prefix(filename), filename);
}

static int close_descriptor(ompi_file *file)
{
    int error = file->amode & MPI_MODE_DELETE_ON_CLOSE ? MPI_SUCCESS : ompi_io_flush(file);
    int fd = file->fd;
    file->fd = -1;
    opal_unlock();
    int cause = close(fd) == 0 || errno == EINTR ? 0 : errno;
    opal_lock();
    return error ? error : ompi_io_error(cause, "close", file->name);
}

/* Like ompi_io_agree(), but it waits for the survivors of a death. */
static int agree_with_survivors(ompi_comm *comm, int error)
{
    int failure = ompi_ft_barrier(comm);
    return failure ? failure : ompi_io_agree(comm, error);
}

/* After a death every survivor tries, since any of them may be the next to die. */
static int delete_on_close(ompi_file *file)
{
    bool deletes = file->comm->rank == 0 || ompi_ft_check(file->comm);
    int error = deletes ? delete_path(file->path, file->name) : MPI_SUCCESS;
    return agree_with_survivors(file->comm, error);
}

/* The file is closed even if this fails. */
int ompi_file_close(ompi_file **fh)
{
    ompi_file *file = *fh;
    opal_waiter waiter = {0};
    while (file->pending > 0)
        opal_wait(&waiter);

    int error = agree_with_survivors(file->comm, close_descriptor(file));
    if (file->amode & MPI_MODE_DELETE_ON_CLOSE) {
        int deleting = delete_on_close(file);
        error = deleting ? deleting : error;
    }
    ompi_ft_leave(file->comm);
    ompi_shared_pointer_close(file);
    file->object.kind = OMPI_NO_KIND; /* a request may keep the object, but not the handle */
    ompi_release(file);
    *fh = NULL;
    return error;
}
