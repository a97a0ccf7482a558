/* Collects the ranks' lines, compares each link with the others, and blames hosts and links. */
#include "ompi/tools/sonde-check/findings.h"

#include <stdlib.h>
#include <string.h>

#include "ompi/tools/sonde-check/check.h"
#include "opal/util/map.h"

enum {
    MOST_RANKS = 1 << 24,
    WORD = 64,       /* the room for a word or a short text in a line */
    LOWER_RATE = 3,  /* a slow link has so many times less bandwidth than the good ones, */
    MORE_LATENCY = 5 /* or so many times their latency */
};

typedef struct rank_state {
    char *host; /* NULL until it has started */
    bool has_gpu, ended;
    int peer; /* in its latest step, or -1 */
    char step[WORD];
} rank_state;

/* Between two ranks, or within a host. */
typedef struct link_state {
    int ends[2];
    double latency, rate; /* 0 until measured */
    char *fault;          /* the first, or NULL */
    bool slow;
} link_state;

typedef struct figures {
    int count;
    double latency, rate;           /* the medians */
    double good_latency, good_rate; /* the better quartiles */
} figures;

static int per_host, size, measured;
static rank_state *ranks;
static link_state *links;
static int link_count;
static opal_map link_places; /* each index plus 1, by the two ranks */
static char *other_fault;    /* the first that belongs to no link */
static const char *latest_step = "starting";

void findings_open(int ranks_per_host)
{
    per_host = ranks_per_host;
}

static link_state *link_between(int one, int other)
{
    int low = OPAL_MIN(one, other), high = OPAL_MAX(one, other);
    uint64_t key = (uint64_t)low << 32 | high;
    uintptr_t place = (uintptr_t)opal_map_get(&link_places, key);
    if (!place) {
        links = opal_resize(links, link_count + 1, sizeof *links);
        links[link_count++] = (link_state){.ends = {low, high}};
        place = link_count;
        opal_map_put(&link_places, key, (void *)place);
    }
    return &links[place - 1];
}

static const char *host_of(int rank)
{
    return ranks[rank].host ? ranks[rank].host : "a host that did not start";
}

static bool crosses_hosts(const link_state *link)
{
    return link->ends[0] / per_host != link->ends[1] / per_host;
}

/* Reading */

static bool is_rank(int rank)
{
    return rank >= 0 && rank < size;
}

static bool read_host(int rank, int claimed_size, const char *gpu, const char *name)
{
    if (!size && claimed_size > 0 && claimed_size <= MOST_RANKS && claimed_size % per_host == 0) {
        size = claimed_size;
        ranks = opal_alloc(size, sizeof *ranks);
    }
    if (!is_rank(rank) || ranks[rank].host)
        return false;
    ranks[rank] = (rank_state){opal_strdup(name), strcmp(gpu, "none") != 0, .peer = -1};
    return true;
}

static void note_fault(int rank, int peer, char *text)
{
    char **first = is_rank(peer) ? &link_between(rank, peer)->fault : &other_fault;
    if (*first)
        free(text);
    else
        *first = text;
}

bool findings_read(const char *line)
{
    // NOLINTBEGIN(cert-err34-c): the numbers are our own ranks', and are checked
    int rank, peer, rest = 0;
    char word[WORD];
    double latency, rate;
    if (sscanf(line, "@host %d %d %63s %n", &rank, &peer, word, &rest) == 3)
        return read_host(rank, peer, word, line + rest);
    if (sscanf(line, "@%63s %d %n", word, &rank, &rest) != 2 || !is_rank(rank))
        return false;
    line += rest;
    if (strcmp(word, "end") == 0)
        return ranks[rank].ended = true;
    if (sscanf(line, "%d %n", &peer, &rest) != 1 || (peer != -1 && !is_rank(peer)))
        return false;
    line += rest;
    if (strcmp(word, "begin") == 0) {
        ranks[rank].peer = peer;
        snprintf(ranks[rank].step, WORD, "%s", line);
        if (strcmp(line, "waiting") != 0)
            latest_step = peer < 0 ? ranks[rank].step : NULL;
    } else if (strcmp(word, "wrong") == 0) {
        note_fault(rank, peer, opal_format("rank %d got wrong data in %s", rank, line));
    } else if (peer >= 0 && sscanf(line, "%lf %lf", &latency, &rate) == 2) {
        link_state *link = link_between(rank, peer);
        measured += crosses_hosts(link);
        link->latency = link->latency ? OPAL_MIN(link->latency, latency) : latency;
        link->rate = OPAL_MAX(link->rate, rate);
    } else {
        return false;
    }
    // NOLINTEND(cert-err34-c)
    return true;
}

const char *findings_progress(void)
{
    static char text[WORD];
    int hosts = size / per_host;
    int64_t all = (int64_t)check_rounds(hosts, per_host) * (hosts / 2);
    if (latest_step)
        return latest_step;
    if (!all)
        return "messages";
    snprintf(text, sizeof text, "messages, %d%%", (int)(10 * measured / all * 10));
    return text;
}

/* Judging */

static int ascending(const void *one, const void *other)
{
    double a = *(const double *)one, b = *(const double *)other;
    return (a > b) - (a < b);
}

static figures figures_of(bool between_hosts)
{
    double *latencies = opal_alloc(link_count, sizeof *latencies);
    double *rates = opal_alloc(link_count, sizeof *rates);
    int count = 0;
    for (const link_state *link = links; link < links + link_count; link++)
        if (link->rate && crosses_hosts(link) == between_hosts) {
            latencies[count] = link->latency;
            rates[count++] = link->rate;
        }
    qsort(latencies, count, sizeof *latencies, ascending);
    qsort(rates, count, sizeof *rates, ascending);
    figures found = {.count = count,
                     .latency = latencies[count / 2],
                     .rate = rates[count / 2],
                     .good_latency = latencies[count / 4],
                     .good_rate = rates[count * 3 / 4]};
    free(latencies);
    free(rates);
    return found;
}

/* Two ranks that have both begun on each other, and not finished, show where the job stopped. */
static void blame_unfinished(const char *early_end)
{
    for (int rank = 0; rank < size; rank++) {
        int peer = ranks[rank].peer;
        if (ranks[rank].host && peer > rank && ranks[peer].host && ranks[peer].peer == rank)
            note_fault(rank, peer, opal_strdup("it was being checked when the job stopped"));
    }
    char *earlier = other_fault;
    other_fault = opal_format("%s, at the step \"%s\"%s%s", early_end, findings_progress(),
                              earlier ? "; and " : "", earlier ? earlier : "");
    free(earlier);
}

check_verdict findings_judge(const char *early_end)
{
    bool all_ended = size > 0;
    for (int rank = 0; rank < size; rank++)
        all_ended &= ranks[rank].ended;
    if (early_end || !all_ended)
        blame_unfinished(early_end ? early_end : "not all ranks reported");

    figures kinds[] = {figures_of(false), figures_of(true)};
    bool failed = other_fault, slow = false;
    for (link_state *link = links; link < links + link_count; link++) {
        const figures *kind = &kinds[crosses_hosts(link)];
        link->slow = link->rate && (link->rate * LOWER_RATE < kind->good_rate ||
                                    link->latency > MORE_LATENCY * kind->good_latency);
        failed |= link->fault != NULL;
        slow |= link->slow;
    }
    if (failed)
        return CHECK_FAILED;
    return slow ? CHECK_SLOW : CHECK_PASSED;
}

/* Printing */

static void print_figures(FILE *out, double latency, double rate)
{
    fprintf(out, "%.1f us, %.0f MB/s", latency * 1e6, rate / 1e6);
}

static void print_link(FILE *out, const link_state *link)
{
    if (crosses_hosts(link))
        fprintf(out, "the link between %s and %s", host_of(link->ends[0]), host_of(link->ends[1]));
    else
        fprintf(out, "shared memory on %s", host_of(link->ends[0]));
    fprintf(out, " (ranks %d and %d): ", link->ends[0], link->ends[1]);
    if (link->fault)
        fputs(link->fault, out);
    else
        print_figures(out, link->latency, link->rate);
    fputc('\n', out);
}

static bool is_bad(const link_state *link, bool failing)
{
    return failing ? link->fault != NULL : link->slow && !link->fault;
}

typedef struct host_tally {
    int links, bad;
    int peer_host; /* of its first bad link */
    bool has_several_peers;
    const link_state *example;
} host_tally;

/* A host is blamed, in place of its links, if most of those are bad, with several other hosts. */
static bool is_blamed(const host_tally *host)
{
    return host->has_several_peers && 3 * host->bad >= 2 * host->links;
}

static void print_bad(FILE *out, bool failing)
{
    const char *label = failing ? "FAILED" : "SLOW";
    host_tally *hosts = opal_alloc(size / per_host, sizeof *hosts);
    for (const link_state *link = links; link < links + link_count; link++)
        for (int end = 0; end < 2 && crosses_hosts(link); end++) {
            host_tally *host = &hosts[link->ends[end] / per_host];
            int peer_host = link->ends[!end] / per_host;
            host->links++;
            if (!is_bad(link, failing))
                continue;
            if (host->bad++ == 0) {
                host->example = link;
                host->peer_host = peer_host;
            }
            host->has_several_peers |= peer_host != host->peer_host;
        }
    for (int i = 0; i < size / per_host; i++)
        if (is_blamed(&hosts[i])) {
            fprintf(out, "%s host %s, on %d of its %d links, such as ", label,
                    host_of(i * per_host), hosts[i].bad, hosts[i].links);
            print_link(out, hosts[i].example);
        }
    for (const link_state *link = links; link < links + link_count; link++) {
        bool explained = crosses_hosts(link) && (is_blamed(&hosts[link->ends[0] / per_host]) ||
                                                 is_blamed(&hosts[link->ends[1] / per_host]));
        if (is_bad(link, failing) && !explained) {
            fprintf(out, "%s ", label);
            print_link(out, link);
        }
    }
    free(hosts);
}

void findings_print_summary(FILE *out)
{
    int gpus = 0;
    for (int rank = 0; rank < size; rank++)
        gpus += ranks[rank].has_gpu;
    if (size)
        fprintf(out, "Hosts: %d, with %d ranks each. Ranks that checked a GPU's memory: %d.\n",
                size / per_host, per_host, gpus);
    for (int between_hosts = 0; between_hosts < 2; between_hosts++) {
        figures kind = figures_of(between_hosts);
        if (!kind.count)
            continue;
        fprintf(out, "%s, the median of %d: ", between_hosts ? "Between hosts" : "Within a host",
                kind.count);
        print_figures(out, kind.latency, kind.rate);
        fputc('\n', out);
    }
    print_bad(out, true);
    if (other_fault)
        fprintf(out, "FAILED: %s\n", other_fault);
    print_bad(out, false);
}

void findings_print_links(FILE *out)
{
    for (const link_state *link = links; link < links + link_count; link++)
        print_link(out, link);
}
