/* Calls whose constants hide in other arguments, or that mean something else in these ABIs. */
#include "ompi/bindings/dropin/special.h"

#include <stdatomic.h>
#include <stdlib.h>

int dropin_raise(int code)
{
    sonde_Comm_call_errhandler(MPI_COMM_SELF, code);
    return their_errorcode(code);
}

/* The standard gives this answer for a library that does not have its ABI. */
int dropin_abi_get_version(int *major, int *minor)
{
    int error = sonde_Abi_get_version(major, minor);
    if (!error)
        *major = *minor = -1;
    return error;
}

int dropin_get_version(int *version, int *subversion)
{
    int error = sonde_Get_version(version, subversion);
#ifndef DROPIN_MPICH
    /* A later version would promise constants that this ABI lacks. */
    if (!error) {
        *version = 4;
        *subversion = 0;
    }
#endif
    return error;
}

int dropin_comm_ishrink(MPI_Comm comm, their_handle *newcomm, MPI_Request *request)
{
    MPI_Comm unused;
    int error = sonde_MPIX_Comm_ishrink(comm, newcomm ? &unused : NULL, request);
    if (!error && newcomm) {
        memcpy(newcomm, &(their_handle){handle_for(MPI_COMM_NULL)}, sizeof *newcomm);
        sonde_ishrink_set_place(*request, newcomm, &dropin_dialect);
    }
    return error;
}

static void write_status(const MPI_Status *status, void *statuses, int index)
{
    store_status(status, (their_status *)statuses + index);
}

int dropin_recv_enqueue(void *buf, MPI_Count count, MPI_Datatype type, int source, int tag,
                        MPI_Comm comm, void *status)
{
    sonde_set_status_writer(write_status);
    int error = sonde_MPIX_Recv_enqueue_c(buf, count, type, source, tag, comm,
                                          is_ignored(status) ? NULL : status);
    sonde_set_status_writer(NULL);
    return error;
}

int dropin_waitall_enqueue(int count, MPI_Request *requests, void *statuses)
{
    sonde_set_status_writer(write_status);
    int error = sonde_MPIX_Waitall_enqueue(count, requests, is_ignored(statuses) ? NULL : statuses);
    sonde_set_status_writer(NULL);
    return error;
}

int dropin_comm_split_type(MPI_Comm comm, int type, int key, MPI_Info info, MPI_Comm *newcomm)
{
#ifndef DROPIN_MPICH
    /* OMPI_COMM_TYPE_HWTHREAD to OMPI_COMM_TYPE_HOST, counting from 1. */
    static const char *const resources[] = {"PU",      "Core",     "L1Cache", "L2Cache", "L3Cache",
                                            "Package", "NUMANode", "Machine", "Machine"};
    if (type >= 1 && type <= (int)OPAL_LENGTH(resources)) {
        sonde_Info_create(&info);
        sonde_Info_set(info, "mpi_hw_resource_type", resources[type - 1]);
        int error = sonde_Comm_split_type(comm, MPI_COMM_TYPE_HW_GUIDED, key, info, newcomm);
        sonde_Info_free(&info);
        return error;
    }
#endif
    return sonde_Comm_split_type(comm, type, key, info, newcomm);
}

int dropin_type_ub(MPI_Datatype type, MPI_Aint *ub)
{
    MPI_Aint lb;
    int error = sonde_Type_get_extent(type, &lb, ub);
    if (!error)
        *ub += lb;
    return error;
}

static bool is_marker(MPI_Datatype type)
{
    return type == MPI_LB || type == MPI_UB;
}

/* Replaces a type with one that has the bounds of the markers among its parts. */
static int apply_markers(int count, const int *lengths, const MPI_Aint *displacements,
                         const MPI_Datatype *types, MPI_Datatype *type)
{
    MPI_Aint lb, extent, lowest = INTPTR_MAX, highest = INTPTR_MIN;
    for (int i = 0; i < count; i++) {
        if (lengths[i] && types[i] == MPI_LB)
            lowest = OPAL_MIN(lowest, displacements[i]);
        if (lengths[i] && types[i] == MPI_UB)
            highest = OPAL_MAX(highest, displacements[i]);
    }
    MPI_Datatype bare = *type;
    sonde_Type_get_extent(bare, &lb, &extent);
    lowest = lowest == INTPTR_MAX ? lb : lowest;
    highest = highest == INTPTR_MIN ? lb + extent : highest;
    int error = sonde_Type_create_resized(bare, lowest, highest - lowest, type);
    sonde_Type_free(&bare);
    return error;
}

int dropin_type_struct(int count, const int *lengths, const MPI_Aint *displacements,
                       const MPI_Datatype *types, MPI_Datatype *newtype)
{
    bool marked = false;
    for (int i = 0; lengths && displacements && types && i < count; i++)
        marked |= is_marker(types[i]);
    if (!marked)
        return sonde_Type_create_struct(count, lengths, displacements, types, newtype);

    int *data_lengths = opal_alloc(count, sizeof *data_lengths);
    MPI_Datatype *data_types = opal_alloc(count, sizeof(MPI_Datatype));
    for (int i = 0; i < count; i++) {
        data_lengths[i] = is_marker(types[i]) ? 0 : lengths[i];
        data_types[i] = is_marker(types[i]) ? MPI_BYTE : types[i];
    }
    int error = sonde_Type_create_struct(count, data_lengths, displacements, data_types, newtype);
    free(data_types);
    free(data_lengths);
    return error ? error : apply_markers(count, lengths, displacements, types, newtype);
}

/* The address of a constant's value in the program's ABI. */
static const void *their_constant(const dropin_pair *family, const int *own)
{
    for (; family->value[OWN] != UNSET; family++)
        if (family->value[OWN] == *own)
            return &family->value[THEIRS];
    return own;
}

int dropin_attribute(int error, int keyval, void *value, const int *flag)
{
    static atomic_int last_used_code;
    if (error || !*flag)
        return error;
    const void **found = value;
    if (keyval == MPI_HOST || keyval == MPI_IO) {
        *found = their_constant(dropin_rank, *found);
    } else if (keyval == MPI_WIN_CREATE_FLAVOR || keyval == MPI_WIN_MODEL) {
        *found = their_constant(keyval == MPI_WIN_MODEL ? dropin_model : dropin_flavor, *found);
    } else if (keyval == MPI_LASTUSEDCODE) {
        last_used_code = dropin_error(THEIRS, *(const int *)*found);
        *found = (const void *)&last_used_code;
    }
    return MPI_SUCCESS;
}

/* The integers of an array's type end with its order. Those of a distributed one have
 * distributions, their arguments and the grid before that. */
int dropin_contents(int error, MPI_Datatype type, int *integers)
{
    MPI_Count count, other;
    int combiner;
    if (error || sonde_Type_get_envelope_c(type, &count, &other, &other, &other, &combiner))
        return error;
    if (combiner == MPI_COMBINER_SUBARRAY || combiner == MPI_COMBINER_DARRAY)
        integers[count - 1] = their_order(integers[count - 1]);
    if (combiner == MPI_COMBINER_DARRAY) {
        int64_t dimensions = integers[2];
        int *distributions = &integers[count - 1 - 3 * dimensions];
        for (int i = 0; i < dimensions; i++) {
            sonde_dimension_from_abi(&distributions[i], &distributions[dimensions + i]);
            distributions[i] = their_distribution(distributions[i] + SONDE_DISTRIBUTE_MARK);
            distributions[dimensions + i] = their_darg(distributions[dimensions + i]);
        }
    }
    return MPI_SUCCESS;
}

int dropin_status_error(int error, const their_status *status, int *their_code)
{
    if (!error)
        *their_code = status->error;
    return error;
}

/* A program could list such a key only in part, and then would not find its value. */
int dropin_drop_long_keys(int error, const MPI_Info *info)
{
    int count = 0;
    if (!error)
        sonde_Info_get_nkeys(*info, &count);
    while (count-- > 0) {
        char key[MPI_MAX_INFO_KEY + 1];
        if (!sonde_Info_get_nthkey(*info, count, key) && strlen(key) >= THEIR_MAX_INFO_KEY)
            sonde_Info_delete(*info, key);
    }
    return error;
}
