/* Control variables: one for each row of the parameter table. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ompi/core/session.h"
#include "ompi/mpit/mpit.h"
#include "opal/param/param.h"

enum { TEXT_ROOM = 1024 };

struct ompi_t_cvar {
    ompi_t_object object;
    int index;
    int count;
};

static const int verbosities[] = {
    MPI_T_VERBOSITY_USER_BASIC,   MPI_T_VERBOSITY_USER_DETAIL,   MPI_T_VERBOSITY_USER_ALL,
    MPI_T_VERBOSITY_TUNER_BASIC,  MPI_T_VERBOSITY_TUNER_DETAIL,  MPI_T_VERBOSITY_TUNER_ALL,
    MPI_T_VERBOSITY_MPIDEV_BASIC, MPI_T_VERBOSITY_MPIDEV_DETAIL, MPI_T_VERBOSITY_MPIDEV_ALL,
};

/* A user's own plugin may declare any level. */
static int verbosity_of(const opal_param *param)
{
    return verbosities[OPAL_MIN(OPAL_MAX(param->level, 1), (int)OPAL_LENGTH(verbosities)) - 1];
}

/* The names of the values, or NULL if it is no enumeration. */
static const char *items_of(const opal_param *param)
{
    if (param->type == OPAL_PARAM_BOOL)
        return "false,true";
    return param->type == OPAL_PARAM_CHOICE ? param->choices : NULL;
}

static MPI_Datatype datatype_of(const opal_param *param)
{
    if (param->type == OPAL_PARAM_TEXT)
        return MPI_CHAR;
    return items_of(param) ? MPI_INT : MPI_COUNT;
}

/* When a write can take effect. */
typedef enum opening { ALWAYS, BEFORE_START, NEVER } opening;

static opening opening_of(const opal_param_info *row)
{
    static const struct {
        const char *name;
        opening when;
    } exceptions[] = {
        /* The launcher reads these. */
        {"abi", NEVER},
        {"diagnose_deadlock_after", NEVER},
        {"diagnose_on_deadlock", NEVER},
        /* These are read as MPI starts. */
        {"diagnose_check", BEFORE_START},
        {"diagnose_explain", BEFORE_START},
        /* This text is read for each new group. */
        {"coll_placement", ALWAYS},
    };
    for (size_t i = 0; i < OPAL_LENGTH(exceptions); i++)
        if (strcmp(row->declared.name, exceptions[i].name) == 0)
            return exceptions[i].when;
    if (!row->component && strstr(row->declared.name, "launch_") == row->declared.name &&
        strcmp(row->declared.name, "launch_base_verbose") != 0)
        return NEVER;
    /* At start-up, the core's text parameters select the components, which then read theirs. */
    return row->component || row->declared.type == OPAL_PARAM_TEXT ? BEFORE_START : ALWAYS;
}

const char *ompi_t_cvar_name(int index)
{
    const opal_param_info *row = opal_param_at(index);
    return row ? row->declared.name : NULL;
}

int ompi_t_cvar_get_info(int cvar_index, char *name, int *name_len, int *verbosity,
                         MPI_Datatype *datatype, MPI_T_enum *enumtype, char *desc, int *desc_len,
                         int *bind, int *scope)
{
    const opal_param_info *row = opal_param_at(cvar_index);
    const opal_param *param = &row->declared;
    const char *items = items_of(param);
    ompi_t_text(name, name_len, param->name);
    ompi_t_text(desc, desc_len, param->help);
    OMPI_T_STORE(verbosity, verbosity_of(param));
    OMPI_T_STORE(datatype, datatype_of(param));
    OMPI_T_STORE(enumtype, items ? ompi_t_enum(param->name, items) : MPI_T_ENUM_NULL);
    OMPI_T_STORE(bind, MPI_T_BIND_NO_OBJECT);
    OMPI_T_STORE(scope, opening_of(row) == NEVER ? MPI_T_SCOPE_READONLY : MPI_T_SCOPE_ALL_EQ);
    return MPI_SUCCESS;
}

int ompi_t_cvar_handle_alloc(int cvar_index, void *obj_handle, MPI_T_cvar_handle *handle,
                             int *count)
{
    const opal_param_info *row = opal_param_at(cvar_index);
    ompi_t_cvar *made = ompi_t_new(sizeof *made, OMPI_T_CVAR, free);
    made->index = cvar_index;
    made->count = 1;
    if (row->declared.type == OPAL_PARAM_TEXT)
        made->count = OPAL_MAX(TEXT_ROOM, (int)strlen(row->text) + 1);
    *handle = made->object.handle;
    OMPI_T_STORE(count, made->count);
    return MPI_SUCCESS;
}

int ompi_t_cvar_read(ompi_t_cvar *cvar, void *buf)
{
    const opal_param_info *row = opal_param_at(cvar->index);
    MPI_Datatype datatype = datatype_of(&row->declared);
    if (datatype == MPI_CHAR)
        snprintf(buf, cvar->count, "%s", row->text);
    else if (datatype == MPI_INT)
        *(int *)buf = (int)row->number;
    else
        *(MPI_Count *)buf = row->number;
    return MPI_SUCCESS;
}

/* The value as a user would write it, to free(), or NULL if it has no such form. */
static char *as_text(const ompi_t_cvar *cvar, const void *value)
{
    const opal_param *param = &opal_param_at(cvar->index)->declared;
    if (param->type == OPAL_PARAM_TEXT)
        return strnlen(value, cvar->count) < (size_t)cvar->count ? opal_strdup(value) : NULL;
    if (!items_of(param))
        return opal_format("%" PRId64, *(const MPI_Count *)value);
    return ompi_t_item(items_of(param), *(const int *)value);
}

int ompi_t_cvar_write(ompi_t_cvar *cvar, const void *buf)
{
    opening when = opening_of(opal_param_at(cvar->index));
    if (when == NEVER)
        return MPI_T_ERR_CVAR_SET_NEVER;
    if (when == BEFORE_START && ompi_running)
        return MPI_T_ERR_CVAR_SET_NOT_NOW;
    char *text = as_text(cvar, buf);
    bool accepted = text && opal_param_write(cvar->index, text).ok;
    free(text);
    return accepted ? MPI_SUCCESS : MPI_T_ERR_INVALID;
}
