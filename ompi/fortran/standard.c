/* What only the standard ABI's Fortran library has: MPI_Sizeof, and the compiler's registration. */
#include "config.h"
#include "ompi/fortran/glue.h"

static void size_of(const fortran_array *x, int *size, int *ierror)
{
    *size = (int)x->element_size;
    fortran_result(MPI_SUCCESS, ierror);
}
FORTRAN_EXPORT(size_of, mpi_sizeof_f08ts_);
FORTRAN_EXPORT(size_of, pmpi_sizeof_f08ts_);

/* configure has checked the sizes, and found which optional types there are. */
__attribute__((constructor)) static void register_compiler(void)
{
    static const char *const properties[][2] = {{"mpi_logical_size", "4"},
                                                {"mpi_integer_size", "4"},
                                                {"mpi_real_size", "4"},
                                                {"mpi_double_precision_size", "8"},
                                                {"mpi_double_complex_supported", "true"},
                                                SONDE_FORTRAN_TYPES};
    MPI_Info info;
    PMPI_Abi_get_fortran_info(&info);
    if (info == MPI_INFO_NULL) {
        PMPI_Info_create(&info);
        for (size_t i = 0; i < OPAL_LENGTH(properties); i++)
            PMPI_Info_set(info, properties[i][0], properties[i][1]);
        PMPI_Abi_set_fortran_info(info);
    }
    PMPI_Info_free(&info);

    for (int size = 1, is_set; size <= (int)sizeof(__int128); size *= 2) {
        __int128 yes = 1, no = 0;
        PMPI_Abi_get_fortran_booleans(size, &yes, &no, &is_set);
        if (!is_set)
            PMPI_Abi_set_fortran_booleans(size, &yes, &no);
    }
}
