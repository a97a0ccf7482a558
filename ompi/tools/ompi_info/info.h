/* What the user asked ompi_info for, and the reports that answer. */
#ifndef OMPI_TOOLS_OMPI_INFO_INFO_H
#define OMPI_TOOLS_OMPI_INFO_INFO_H

#include "ompi/tools/ompi_info/output.h"

enum { MAX_LEVEL = 9 };

/* Each is a name, ours or Open MPI's, or "all". */
typedef struct info_filter {
    const char *framework, *component;
} info_filter;

typedef struct info_request {
    output_form form;
    bool summary, parameters, probe, version;
    int level;
    const char *path;     /* the name of one folder, or "all", or NULL */
    info_filter *filters; /* none: everything */
    int filter_count;
} info_request;

void report_summary(void);
void report_paths(const char *name);
void report_components(const info_request *request);
void report_parameters(const info_request *request);

/* Ends with a message if the filter names nothing that exists. */
void check_filter(const info_filter *filter);

#endif
