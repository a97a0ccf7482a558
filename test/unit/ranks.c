/* Sequences of ranks and host maps agree with plain arrays, on generated cases. */
/* test: ranks=0 */
// NOLINTBEGIN(bugprone-suspicious-include): they are not exported
#include "opal/util/ranks.c"
#include "opal/util/hostmap.c"
// NOLINTEND(bugprone-suspicious-include)

#include "check.h"

enum { MOST = 96, CASES = 20000, MILLION = 1000000 };

static uint64_t seed;

static int below(int bound)
{
    return (int)random_below(&seed, bound);
}

typedef struct sequence {
    opal_ranks ranks;
    int plain[MOST], position_of[MOST];
} sequence;

/* Some runs of distinct ranks below `size`, at least one. */
static void generate(sequence *made, int size)
{
    *made = (sequence){0};
    memset(made->position_of, -1, sizeof made->position_of);
    for (int runs = below(2) ? 1 : 1 + below(24); runs > 0; runs--) {
        opal_run run = {below(size), (1 + below(below(2) ? 2 : 12)) * (below(3) ? 1 : -1), 0};
        for (int rank = run.first, most = 1 + below(size);
             run.count < most && rank >= 0 && rank < size && made->position_of[rank] < 0;
             rank += run.stride) {
            made->position_of[rank] = made->ranks.size + run.count;
            made->plain[made->ranks.size + run.count++] = rank;
        }
        opal_ranks_append(&made->ranks, run);
    }
}

static void a_sequence_holds_its_ranks_in_one_form(void)
{
    sequence s;
    generate(&s, MOST);
    opal_ranks singly = {0};
    for (int i = 0; i < s.ranks.size; i++) {
        CHECK_EQ(opal_ranks_at(&s.ranks, i), s.plain[i]);
        opal_ranks_append(&singly, (opal_run){s.plain[i], 1, 1});
    }
    for (int rank = 0; rank < MOST; rank++)
        CHECK_EQ(opal_ranks_find(&s.ranks, rank), s.position_of[rank]);
    CHECK(opal_ranks_equal(&s.ranks, &singly));
    CHECK(opal_ranks_hash(1, &s.ranks) == opal_ranks_hash(1, &singly));
    opal_ranks_clear(&singly);
    opal_ranks_clear(&s.ranks);
}

static void common_ranks_are_found_once(void)
{
    sequence a, b;
    generate(&a, MOST);
    generate(&b, MOST);
    if (!a.ranks.list && !b.ranks.list) {
        opal_run runs[OPAL_MAX_RUNS * OPAL_MAX_RUNS];
        int found[MOST] = {0};
        for (int i = opal_ranks_common(&a.ranks, &b.ranks, runs) - 1; i >= 0; i--)
            for (int j = 0; j < runs[i].count; j++)
                found[runs[i].first + j * runs[i].stride]++;
        for (int i = 0; i < MOST; i++)
            CHECK_EQ(found[i], i < a.ranks.size && b.position_of[a.plain[i]] >= 0);
    }
    opal_ranks_clear(&a.ranks);
    opal_ranks_clear(&b.ranks);
}

static void check_map(const opal_hostmap *map, const int *ids, int size)
{
    int hosts = 0, id_of[MOST], sizes[MOST] = {0};
    bool consecutive = true;
    for (int rank = 0; rank < size; rank++) {
        int host = 0;
        while (host < hosts && id_of[host] != ids[rank])
            host++;
        if (host == hosts)
            id_of[hosts++] = ids[rank];
        consecutive &= host == hosts - 1;
        CHECK_EQ(opal_hostmap_host(map, rank), host);
        CHECK_EQ(opal_hostmap_local_rank(map, rank), sizes[host]);
        CHECK_EQ(opal_hostmap_rank(map, host, sizes[host]++), rank);
    }
    int fewest = size, most = 0;
    for (int host = 0; host < hosts; host++) {
        CHECK_EQ(opal_hostmap_local_size(map, host), sizes[host]);
        fewest = OPAL_MIN(fewest, sizes[host]);
        most = OPAL_MAX(most, sizes[host]);
    }
    CHECK(map->size == size && map->count == hosts && map->consecutive == consecutive);
    CHECK(map->fewest == fewest && map->most == most);
}

static opal_hostmap *parse(const char *text, int size)
{
    opal_mapping mapping = {0};
    opal_mapping_parse(&mapping, text);
    return opal_hostmap_new(&mapping, size);
}

static void maps_and_their_selections_follow_the_mapping(void)
{
    char text[200] = "(vector";
    int size = 1 + below(MOST), ids[MOST], dealt = 0, first = 0, hosts = 1, each = 1;
    for (int blocks = 1 + below(5); blocks > 0; blocks--) {
        if (below(3)) {
            first = below(2) ? first + hosts : below(8);
            each = 1 + below(5);
        }
        hosts = below(2) ? hosts : 1 + below(6);
        sprintf(text + strlen(text), ",(%d,%d,%d)", first, hosts, each);
        for (int i = 0; i < hosts * each && dealt < size; i++)
            ids[dealt++] = first + i / each;
    }
    for (int rank = dealt; rank < size; rank++)
        ids[rank] = ids[rank - dealt];
    opal_hostmap *map = parse(strcat(text, ")"), size);
    check_map(map, ids, size);

    sequence s;
    generate(&s, size);
    int selected[MOST];
    for (int i = 0; i < s.ranks.size; i++)
        selected[i] = ids[s.plain[i]];
    opal_hostmap *selection = opal_hostmap_select(map, &s.ranks);
    check_map(selection, selected, s.ranks.size);
    opal_hostmap_free(selection);
    opal_hostmap_free(map);
    opal_ranks_clear(&s.ranks);
}

static void usual_placements_have_no_table_of_ranks(void)
{
    const char *texts[] = {"(vector,(0,7813,128))", "(vector,(0,7813,1))", "(vector,(0,1000000,1))",
                           "(vector,(0,400000,1),(0,400000,1),(0,200000,1))",
                           "(vector,(0,5000,128),(5000,9000,64))"};
    const opal_run runs[] = {{0, 1, MILLION}, {1, 2, MILLION / 2}, {MILLION - 1, -1000, 1000}};
    for (int i = 0; i < LENGTH(texts); i++) {
        opal_hostmap *map = parse(texts[i], MILLION);
        for (int j = 0; j < LENGTH(runs); j++) {
            opal_ranks ranks = {0};
            opal_ranks_append(&ranks, runs[j]);
            opal_hostmap *selection = opal_hostmap_select(map, &ranks);
            CHECK(!selection->position_of && selection->block_count <= 3);
            opal_hostmap_free(selection);
        }
        opal_hostmap_free(map);
    }
}

static void a_malformed_mapping_gives_no_map(void)
{
    const char *texts[] = {"", "(vector,0)", "(vector,(0,0,1))", "(vector,(0,1,99999999999))",
                           "(("};
    for (int i = 0; i < LENGTH(texts); i++)
        CHECK(!parse(texts[i], 4));
}

int main(void)
{
    seed = test_seed();
    for (int i = 0; i < CASES; i++) {
        a_sequence_holds_its_ranks_in_one_form();
        common_ranks_are_found_once();
        maps_and_their_selections_follow_the_mapping();
    }
    usual_placements_have_no_table_of_ranks();
    a_malformed_mapping_gives_no_map();
    return 0;
}
