/* MPI_Comm_split_type, and the hardware resources to which a process is confined. */
#include <string.h>
#include <strings.h>

#include "generated/comm.h"
#include "generated/session.h"
#include "generated/topo.h"
#include "ompi/coll/coll.h"
#include "ompi/comm/life.h"
#include "ompi/comm/split.h"
#include "ompi/core/error.h"
#include "ompi/core/info.h"
#include "ompi/core/session.h"
#include "ompi/datatype/datatype.h"
#include "opal/topology/topology.h"

#define RESOURCE_KEY "mpi_hw_resource_type"
#define SCHEME "hwloc://"

/* From the largest to the smallest. The alias is what other MPIs call it. */
static const struct resource {
    const char *name, *alias;
    hwloc_obj_type_t type;
} resources[] = {
    {SCHEME "Machine", "mpi_shared_memory", HWLOC_OBJ_MACHINE},
    {SCHEME "Package", "socket", HWLOC_OBJ_PACKAGE},
    {SCHEME "NUMANode", "numa", HWLOC_OBJ_NUMANODE},
    {SCHEME "L3Cache", "l3", HWLOC_OBJ_L3CACHE},
    {SCHEME "L2Cache", "l2", HWLOC_OBJ_L2CACHE},
    {SCHEME "L1Cache", "l1", HWLOC_OBJ_L1CACHE},
    {SCHEME "Core", "cpu", HWLOC_OBJ_CORE},
    {SCHEME "PU", "hwthread", HWLOC_OBJ_PU},
};

enum { RESOURCES = OPAL_LENGTH(resources) };

static const struct resource *resource_named(const char *name)
{
    if (strncasecmp(name, SCHEME, strlen(SCHEME)) == 0)
        name += strlen(SCHEME);
    for (int i = 0; i < RESOURCES; i++)
        if (strcasecmp(name, resources[i].name + strlen(SCHEME)) == 0 ||
            strcasecmp(name, resources[i].alias) == 0)
            return &resources[i];
    return NULL;
}

/* The one object of this type in which the process may run, or NULL. */
static hwloc_obj_t confining_object(hwloc_obj_type_t type)
{
    hwloc_topology_t topology = opal_topology();
    hwloc_bitmap_t binding = topology ? hwloc_bitmap_alloc() : NULL;
    hwloc_obj_t object = NULL;
    if (binding && hwloc_get_cpubind(topology, binding, HWLOC_CPUBIND_PROCESS) == 0) {
        do
            object = hwloc_get_next_obj_by_type(topology, type, object);
        while (object && !hwloc_bitmap_isincluded(binding, object->cpuset));
    }
    hwloc_bitmap_free(binding);
    return object;
}

static int64_t colour_from(uint64_t hash)
{
    return (int64_t)(hash >> 1);
}

/* A colour that stands for our instance of a resource, among those of all hosts. */
static int64_t colour_of(hwloc_obj_type_t type)
{
    uint64_t host = opal_oob_self()->host;
    if (type == HWLOC_OBJ_MACHINE)
        return colour_from(host);
    /* Logical indices depend on what a process's cgroup lets it see, and CPU numbers do not. */
    hwloc_obj_t object = confining_object(type);
    return object ? colour_from(opal_mix(host, hwloc_bitmap_first(object->complete_cpuset)))
                  : OMPI_NO_COLOUR;
}

static int64_t colour_of_named(const char *name)
{
    const struct resource *resource = name ? resource_named(name) : NULL;
    return resource ? colour_of(resource->type) : OMPI_NO_COLOUR;
}

static int64_t colour_of_process_set(const ompi_comm *comm, const char *name)
{
    ompi_group *set = NULL;
    if (comm->session == ompi_world_session ||
        ompi_group_from_session_pset(comm->session, name, &set) != MPI_SUCCESS)
        return OMPI_NO_COLOUR;
    int64_t colour =
        set->rank == MPI_UNDEFINED ? OMPI_NO_COLOUR : colour_from(ompi_group_hash(0, set));
    ompi_release(set);
    return colour;
}

/* The bits that are set, and those that are clear, in anyone's colour for each resource. */
typedef struct colour_bits {
    uint64_t set[RESOURCES], clear[RESOURCES];
} colour_bits;

static int combine(ompi_comm *comm, colour_bits *bits)
{
    colour_bits others;
    int error = ompi_allreduce(bits, &others, sizeof others, ompi_type(MPI_BYTE),
                               ompi_lookup(MPI_BOR, OMPI_OP), comm, OMPI_BLOCKING);
    for (int i = 0; i < RESOURCES && !error; i++) {
        bits->set[i] |= others.set[i];
        bits->clear[i] |= others.clear[i];
    }
    return error;
}

/* Finds the largest resource on whose instance the members differ, or NULL if there is none. */
static int find_dividing(ompi_comm *comm, const struct resource **dividing)
{
    colour_bits bits;
    for (int i = 0; i < RESOURCES; i++) {
        bits.set[i] = colour_of(resources[i].type);
        bits.clear[i] = ~bits.set[i];
    }
    int error = comm->local ? combine(comm->local, &bits) : MPI_SUCCESS;
    if (!error)
        error = combine(comm, &bits);
    for (int i = 0; i < RESOURCES && !*dividing; i++)
        if (bits.set[i] & bits.clear[i])
            *dividing = &resources[i];
    return error;
}

static int split_unguided(ompi_comm *comm, int key, ompi_info *info, ompi_comm **newcomm)
{
    const struct resource *resource = NULL;
    ompi_comm *willing = NULL; /* ranks that give MPI_UNDEFINED take part in one split only */
    int error = ompi_comm_split_by(comm, 0, key, &willing);
    if (!willing)
        return error;
    error = find_dividing(willing, &resource);
    if (!error && resource)
        error = ompi_comm_split_by(willing, colour_of(resource->type), key, newcomm);
    ompi_comm_withdraw(willing);
    if (resource && *newcomm && info && !ompi_is_predefined(info))
        ompi_info_put(info, RESOURCE_KEY, resource->name);
    return error;
}

static int split_by_type(ompi_comm *comm, int type, int key, ompi_info *info, ompi_comm **newcomm)
{
    const char *resource = ompi_info_value(info, RESOURCE_KEY);
    const char *set = ompi_info_value(info, "mpi_pset_name");
    switch (type) {
    case MPI_UNDEFINED:
        return ompi_comm_split_by(comm, OMPI_NO_COLOUR, key, newcomm);
    case MPI_COMM_TYPE_SHARED:
        return ompi_comm_split_by(comm, colour_of(HWLOC_OBJ_MACHINE), key, newcomm);
    case MPI_COMM_TYPE_HW_GUIDED:
        return ompi_comm_split_by(comm, colour_of_named(resource), key, newcomm);
    case MPI_COMM_TYPE_RESOURCE_GUIDED:
        if (resource && set)
            return ompi_error(MPI_ERR_INFO_KEY, "info has both " RESOURCE_KEY " and mpi_pset_name");
        return ompi_comm_split_by(
            comm, set ? colour_of_process_set(comm, set) : colour_of_named(resource), key, newcomm);
    case MPI_COMM_TYPE_HW_UNGUIDED:
        return split_unguided(comm, key, info, newcomm);
    default:
        return ompi_error(MPI_ERR_ARG, "split_type is %d, which is no MPI_COMM_TYPE_ constant",
                          type);
    }
}

int ompi_comm_split_type(ompi_comm *comm, int split_type, int key, ompi_info *info,
                         ompi_comm **newcomm)
{
    int error = split_by_type(comm, split_type, key, info, newcomm);
    if (*newcomm)
        ompi_comm_apply_hints(*newcomm, info);
    return error;
}

int ompi_get_hw_resource_info(ompi_info **hw_info)
{
    hwloc_topology_t topology = opal_topology();
    *hw_info = ompi_info_new();
    for (int i = 0; topology && i < RESOURCES; i++)
        if (hwloc_get_nbobjs_by_type(topology, resources[i].type) > 0)
            ompi_info_put(*hw_info, resources[i].name,
                          confining_object(resources[i].type) ? "true" : "false");
    return MPI_SUCCESS;
}
