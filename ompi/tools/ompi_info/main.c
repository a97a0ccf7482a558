/* ompi_info: says what is installed, what works on this host, and how it is set. */
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "generated/installation.h"
#include "ompi/tools/ompi_info/info.h"
#include "opal/param/param.h"
#include "opal/registry/registry.h"
#include "opal/util/message.h"

static const char USAGE[] =
    "usage: ompi_info [OPTION...]\n"
    "With no option, prints the version, the configuration and the components.\n"
    "  --probe                      try every component on this host\n"
    "  --param FRAMEWORK COMPONENT  print their parameters; either name may be \"all\"\n"
    "  -l, --level N                only parameters up to level N, from 1 to 9\n"
    "  -a, --all                    print the configuration and every parameter\n"
    "  --mca NAME VALUE             set a parameter first\n"
    "  --path NAME                  print a folder, such as prefix or libdir, or all\n"
    "  --parsable, --json           print for programs\n"
    "  --markdown                   print the parameters as a reference table\n"
    "  -V, --version                print the version\n";

static const struct option OPTIONS[] = {
    {"all", no_argument, NULL, 'a'},
    {"config", no_argument, NULL, 'c'},
    {"help", no_argument, NULL, 'h'},
    {"json", no_argument, NULL, 'J'},
    {"level", required_argument, NULL, 'l'},
    {"markdown", no_argument, NULL, 'D'},
    {"mca", required_argument, NULL, 'M'},
    {"param", required_argument, NULL, 'P'},
    {"params", required_argument, NULL, 'P'},
    {"parsable", no_argument, NULL, 'S'},
    {"parseable", no_argument, NULL, 'S'},
    {"path", required_argument, NULL, 'F'},
    {"probe", no_argument, NULL, 'B'},
    {"version", no_argument, NULL, 'V'},
    {0},
};

static int parse_level(const char *text)
{
    if (text[0] < '1' || text[0] > '0' + MAX_LEVEL || text[1])
        opal_fatal("cannot show the level \"%s\". Valid values: 1 to %d.", text, MAX_LEVEL);
    return text[0] - '0';
}

static void add_filter(info_request *request, const char *framework, const char *component)
{
    request->filters =
        opal_resize(request->filters, request->filter_count + 1, sizeof *request->filters);
    request->filters[request->filter_count++] = (info_filter){framework, component};
    request->parameters = true;
}

static void take_option(info_request *request, int option, char **arguments)
{
    const char *second = arguments[optind];
    switch (option) {
    case 'a':
        request->summary = request->parameters = true;
        break;
    case 'c':
        request->summary = true;
        break;
    case 'h':
        fputs(USAGE, stdout);
        exit(0);
    case 'l':
        request->level = parse_level(optarg);
        break;
    case 'B':
        request->probe = true;
        break;
    case 'D':
        request->form = FORM_MARKDOWN;
        request->parameters = true;
        break;
    case 'F':
        request->path = optarg;
        break;
    case 'J':
        request->form = FORM_JSON;
        break;
    case 'M':
        if (!second)
            opal_fatal("needs a name and a value after --mca.");
        opal_param_export(optarg, arguments[optind++]);
        break;
    case 'P':
        add_filter(request, optarg, second && second[0] != '-' ? arguments[optind++] : "all");
        break;
    case 'S':
        request->form = FORM_PARSABLE;
        break;
    case 'V':
        request->version = true;
        break;
    default:
        opal_fatal("%s %s; try \"ompi_info --help\".",
                   option == ':' ? "needs a value after" : "knows no option",
                   arguments[optind - 1]);
    }
}

static info_request parse(int count, char **arguments)
{
    info_request request = {.level = MAX_LEVEL};
    for (int option; (option = getopt_long_only(count, arguments, "+:achl:V", OPTIONS, NULL)) > 0;)
        take_option(&request, option, arguments);
    if (optind < count)
        opal_fatal("did not expect \"%s\"; try \"ompi_info --help\".", arguments[optind]);
    if (!request.parameters && !request.probe && !request.path)
        request.summary = true;
    return request;
}

static void report(const info_request *request)
{
    output_begin(request->form);
    if (request->summary)
        report_summary();
    if (request->summary || request->path)
        report_paths(request->path ? request->path : "all");
    if (request->summary || request->parameters || request->probe)
        report_components(request);
    if (request->parameters)
        report_parameters(request);
    output_end();
}

int main(int count, char **arguments)
{
    info_request request = parse(count, arguments);
    if (request.version) {
        puts("Sonde MPI v" SONDE_VERSION);
        free(request.filters);
        return 0;
    }
    /* The report goes on after a bad setting, since it helps to mend it. */
    opal_verdict settings = opal_params_discover();
    if (!settings.ok)
        opal_warn("%s", settings.reason);
    for (int i = 0; i < request.filter_count; i++)
        check_filter(&request.filters[i]);
    report(&request);
    free(request.filters);
    return fflush(stdout) != 0 || !settings.ok;
}
