/* Other MPIs' settings for ports and interfaces, whose values have forms of their own. */
#include <stdlib.h>
#include <string.h>

#include "opal/param/setting.h"

enum { FIRST_USER_PORT = 1024, LAST_PORT = 65535 };

/* Adds a setting of ours, which yields to one under our own name from the same source. */
static void add_alias(const char *ours, const char *value, const opal_setting *theirs)
{
    opal_setting_add(&(opal_setting){.name = (char *)ours,
                                     .value = (char *)value,
                                     .origin = theirs->origin,
                                     .source = theirs->source,
                                     .foreign = true,
                                     .aliased = true});
}

/* A variable as a setting, whose value is NULL if it is unset or empty. */
static opal_setting variable(const char *name)
{
    char *value = secure_getenv(name);
    return (opal_setting){.value = value && *value ? value : NULL,
                          .origin = (char *)name,
                          .source = OPAL_SOURCE_ENVIRONMENT};
}

static void add_range(long first, long last, const opal_setting *theirs)
{
    char *range = opal_format("%ld-%ld", first, last);
    add_alias("tcp_port_range", range, theirs);
    free(range);
}

/* Returns -1 unless a number that may count ports starts the text. */
static long take_port(const char **text)
{
    char *end;
    long port = strtol(*text, &end, 10);
    if (end == *text || port < 0 || port > LAST_PORT + 1)
        return -1;
    *text = end + strspn(end, " ");
    return port;
}

/* MPICH has FIRST:LAST, and Open MPI a list such as "5000-5009,5010", of which the first unbroken
 * run counts. A value that is neither goes on as it is, to be refused. */
static void translate_port_list(const opal_setting *theirs)
{
    if (!theirs || !theirs->value || !*theirs->value)
        return;
    const char *text = theirs->value;
    long first = take_port(&text), last = first;
    while (last >= 0 && *text && strchr(":-,", *text)) {
        char separator = *text++;
        long next = take_port(&text);
        if (separator == ',' && next >= 0 && next != last + 1)
            text = "";
        else
            last = next;
    }
    if (last < 0 || *text)
        add_alias("tcp_port_range", theirs->value, theirs);
    else if (last > 0) /* "0:0" is any port */
        add_range(OPAL_MAX(first, 1), last, theirs);
}

static void translate_port_count(const char *least_name, const char *count_name)
{
    const opal_setting *least = opal_setting_find(least_name),
                       *count = opal_setting_find(count_name);
    if (!least && !count)
        return;
    const char *least_text = least ? least->value : "", *count_text = count ? count->value : "";
    long first = *least_text ? take_port(&least_text) : FIRST_USER_PORT;
    long ports = *count_text ? take_port(&count_text) : LAST_PORT;
    const opal_setting *theirs = !least || (count && count->source > least->source) ? count : least;
    if (least && (first < 0 || *least_text))
        add_alias("tcp_port_range", least->value, least);
    else if (count && (ports < 1 || *count_text))
        add_alias("tcp_port_range", count->value, count);
    else if (first > 0)
        add_range(first, OPAL_MIN(first + ports - 1, LAST_PORT), theirs);
}

/* One listener serves all traffic, so there is one range. The later of these wins. */
static void translate_ports(void)
{
    static const char *const variables[] = {"MPIEXEC_PORTRANGE",      "MPIEXEC_PORT_RANGE",
                                            "MPICH_PORT_RANGE",       "MPIR_CVAR_PORT_RANGE",
                                            "I_MPI_HYDRA_PORT_RANGE", "I_MPI_PORT_RANGE",
                                            "MPICH_CH3_PORT_RANGE",   "MPIR_CVAR_CH3_PORT_RANGE"};
    for (size_t i = 0; i < OPAL_LENGTH(variables); i++) {
        opal_setting theirs = variable(variables[i]);
        translate_port_list(&theirs);
    }
    translate_port_list(opal_setting_find("oob_tcp_dynamic_ipv6_ports"));
    translate_port_list(opal_setting_find("oob_tcp_dynamic_ipv4_ports"));
    translate_port_count("oob_tcp_port_min_v4", "oob_tcp_port_range_v4");
    translate_port_count("btl_tcp_port_min_v6", "btl_tcp_port_range_v6");
    translate_port_count("btl_tcp_port_min_v4", "btl_tcp_port_range_v4");
}

static void translate_interface_list(const char *ours, const opal_setting *theirs)
{
    if (theirs && theirs->value)
        add_alias(ours, theirs->value, theirs);
}

/* Lists for a launcher's own traffic count only if there is none for the messages. */
static void translate_interfaces(void)
{
    static const char *const variables[] = {"HYDRA_IFACE", "I_MPI_HYDRA_IFACE",
                                            "MPIR_CVAR_NEMESIS_TCP_NETWORK_IFACE"};
    static const char include[] = "transport_tcp_if_include",
                      exclude[] = "transport_tcp_if_exclude";
    if (opal_setting_find(include) || opal_setting_find(exclude))
        return;
    for (size_t i = 0; i < OPAL_LENGTH(variables); i++) {
        opal_setting theirs = variable(variables[i]);
        translate_interface_list(include, &theirs);
    }
    translate_interface_list(include, opal_setting_find("prte_if_include"));
    translate_interface_list(include, opal_setting_find("oob_tcp_if_include"));
    translate_interface_list(exclude, opal_setting_find("prte_if_exclude"));
    translate_interface_list(exclude, opal_setting_find("oob_tcp_if_exclude"));
}

void opal_network_aliases_translate(void)
{
    translate_ports();
    translate_interfaces();
}
