/* Open MPI's names and values, and what they mean here. */
#include <stdlib.h>
#include <string.h>

#include "opal/param/setting.h"
#include "opal/param/text.h"

typedef struct translation {
    const char *theirs; /* a list of words */
    const char *ours;   /* a list, perhaps after "^"; empty if they have no meaning here */
    bool minor;         /* a secondary path to the same network: excluding it excludes nothing */
} translation;

static const translation btl_words[] = {
    {"vader,sm", "shm"},
    {"openib", "verbs"},
    {"smcuda", "shm", .minor = true},
    {"uct", "ucx", .minor = true},
    {"ofi", "ofi", .minor = true},
    {"self,usnic,ugni,portals4,scif,template", ""},
    {0},
};
static const translation pml_words[] = {
    {"ob1", "^ucx,ofi"}, {"cm", "ofi"}, {"yalla,v,monitoring,bfo,crcpw,ubcl", ""}, {0}};
static const translation mtl_words[] = {{"psm,psm2,mxm,portals4", ""}, {0}};
static const translation shmem_words[] = {{"mmap,posix,sysv", ""}, {0}};
static const translation smsc_words[] = {{"xpmem,knem,accelerator", ""}, {0}};
/* Naming CMA here does not make it required: it is the default where it works. */
static const translation mechanism_words[] = {
    {"none,emulated", "^cma"}, {"cma,xpmem,knem", ""}, {0}};
static const translation coll_words[] = {
    {"accelerator,acoll,adapt,basic,cuda,fca,ftagree,han,hcoll,hierarch,inter,libnbc,ml,monitoring,"
     "portals4,self,sm,sync,tuned,xhc",
     ""},
    {0}};
static const translation ucc_words[] = {{"1,true,yes", "ucc"}, {"0,false,no", "^ucc"}, {0}};
static const translation verbose_words[] = {
    {"none,error,stdout,stderr", "0"}, {"component,warn,info,trace,debug,max", "100"}, {0}};
static const translation plm_words[] = {
    {"rsh", "ssh"}, {"tm", "pbs"}, {"isolated", "local"}, {"alps,pals", ""}, {0}};
static const translation no_words[] = {{0}};

typedef struct alias {
    opal_param_alias names;
    const translation *words; /* NULL: the value carries over as it is */
} alias;

/* Where several set one parameter with equal precedence, the earlier row wins. */
static const alias aliases[] = {
    {{"pml", "transport"}, pml_words},
    {{"mtl", "transport"}, mtl_words},
    {{"btl", "transport"}, btl_words},
    {{"shmem", "shmem"}, shmem_words},
    {{"smsc", "smsc"}, smsc_words},
    {{"coll", "coll"}, coll_words},
    {{"coll_ucc_enable", "coll"}, ucc_words},
    {{"coll_base_verbose", "coll_base_verbose"}, verbose_words},
    {{"btl_vader_single_copy_mechanism", "smsc"}, mechanism_words},
    {{"btl_sm_single_copy_mechanism", "smsc"}, mechanism_words},
    {{"btl_vader_eager_limit", "transport_shm_eager_limit"}, NULL},
    {{"btl_sm_eager_limit", "transport_shm_eager_limit"}, NULL},
    {{"p2p_pipeline_limit", "transport_shm_pipeline_limit"}, NULL},
    {{"btl_vader_backing_directory", "shmem_file_directory"}, NULL},
    {{"btl_sm_backing_directory", "shmem_file_directory"}, NULL},
    {{"btl_tcp_if_include", "transport_tcp_if_include"}, NULL},
    {{"btl_tcp_if_exclude", "transport_tcp_if_exclude"}, NULL},
    {{"mtl_ofi_provider_include", "transport_ofi_provider_include"}, NULL},
    {{"btl_ofi_provider_include", "transport_ofi_provider_include"}, NULL},
    {{"opal_common_ofi_provider_include", "transport_ofi_provider_include"}, NULL},
    {{"mtl_ofi_provider_exclude", "transport_ofi_provider_exclude"}, NULL},
    {{"btl_ofi_provider_exclude", "transport_ofi_provider_exclude"}, NULL},
    {{"opal_common_ofi_provider_exclude", "transport_ofi_provider_exclude"}, NULL},
    {{"btl_openib_if_include", "transport_verbs_if_include"}, NULL},
    {{"btl_openib_if_exclude", "transport_verbs_if_exclude"}, NULL},
    {{"btl_openib_gid_index", "transport_verbs_gid_index"}, NULL},
    {{"btl_openib_ib_service_level", "transport_verbs_service_level"}, NULL},
    {{"plm_ssh_agent", "launch_agent"}, NULL},
    {{"plm_rsh_agent", "launch_agent"}, NULL},
    {{"orte_rsh_agent", "launch_agent"}, NULL},
    {{"plm_ssh_args", "launch_agent_args"}, NULL},
    {{"plm_rsh_args", "launch_agent_args"}, NULL},
    {{"plm_ssh_no_tree_spawn", "launch_no_tree"}, NULL},
    {{"plm_rsh_no_tree_spawn", "launch_no_tree"}, NULL},
    {{"routed_radix", "launch_fanout"}, NULL},
    {{"odls_base_sigkill_timeout", "launch_sigterm_grace"}, NULL},
    {{"ess_base_forward_signals", "launch_forward_signals"}, NULL},
    {{"plm", "launch"}, plm_words},
    {{"btl_base_verbose", "transport_base_verbose"}, verbose_words},
    {{"pml_base_verbose", "transport_base_verbose"}, verbose_words},
    {{"mtl_base_verbose", "transport_base_verbose"}, verbose_words},
    {{"pml_ucx_verbose", "transport_base_verbose"}, verbose_words},
    {{"mtl_ofi_verbose", "transport_base_verbose"}, verbose_words},
    {{"pmix_base_verbose", "pm_base_verbose"}, verbose_words},
    {{"ess_base_verbose", "pm_base_verbose"}, verbose_words},
    {{"plm_base_verbose", "launch_base_verbose"}, verbose_words},
    {{"ras_base_verbose", "launch_base_verbose"}, verbose_words},
};

/* The prefixes of Open MPI's parameters: its projects and frameworks, and its components where we
 * have a framework of the same name. */
static const char OPEN_MPI_PREFIXES[] =
    "accelerator_cuda,accelerator_rocm,accelerator_ze,allocator,atomic,backtrace,bml,btl,coll,"
    "common,compress,crcp,crs,dl,dpm,dss,errmgr,ess,event,fbtl,fcoll,filem,fs,gds,grpcomm,hook,"
    "hwloc,if,installdirs,io,iof,mca,memchecker,memcpy,memheap,memory,mpi,mpool,mtl,odls,ompi,oob,"
    "op,opal,orte,osc,oshmem,part,patcher,plm,pmix,pml,prte,psec,pstat,ptl,pubsub,ras,rcache,"
    "reachable,regx,rmaps,rml,routed,rtc,schizo,scoll,sharedfp,shmem_mmap,shmem_posix,shmem_sysv,"
    "smsc_cma,smsc_knem,smsc_xpmem,spml,sshmem,state,threads,timer,topo,vprotocol";

const opal_param_alias *opal_param_alias_at(int index)
{
    return index < (int)OPAL_LENGTH(aliases) ? &aliases[index].names : NULL;
}

bool opal_is_retired_name(const char *name)
{
    return strcmp(name, "rma_progress_thread") == 0;
}

bool opal_is_open_mpi_name(const char *name)
{
    char prefix[OPAL_WORD_MAX];
    for (const char *list = OPEN_MPI_PREFIXES; opal_words_next(&list, prefix);) {
        const char *rest = opal_text_after(name, prefix);
        if (rest && (*rest == '\0' || *rest == '_'))
            return true;
    }
    return false;
}

/* A setting translated to our names. Only a choice of components excludes anything. */
typedef struct wish {
    const opal_setting *setting;
    char *included, *excluded;
    bool aliased;
} wish;

static const char *translate_word(const translation *words, const char *word, bool negated)
{
    for (; words->theirs; words++)
        if (opal_words_find(words->theirs, word) >= 0)
            return negated && words->minor ? "" : words->ours;
    return word;
}

const char *opal_param_alias_component(const char *their_framework, const char *their_component,
                                       const char *our_framework)
{
    for (const alias *row = aliases; row < aliases + OPAL_LENGTH(aliases); row++)
        if (row->words && opal_words_find(row->names.theirs, their_framework) == 0 &&
            strcmp(row->names.ours, our_framework) == 0)
            return translate_word(row->words, their_component, false);
    return NULL;
}

static void add_words(char **list, const char *words)
{
    char word[OPAL_WORD_MAX];
    while (opal_words_next(&words, word))
        opal_words_add(list, word);
}

static void remove_words(char **list, const char *words)
{
    char *fewer = opal_strdup(""), word[OPAL_WORD_MAX];
    for (const char *rest = *list; opal_words_next(&rest, word);)
        if (opal_words_find(words, word) < 0)
            opal_words_add(&fewer, word);
    free(*list);
    *list = fewer;
}

static wish translate(const opal_setting *setting, const translation *words)
{
    wish result = {.setting = setting,
                   .included = opal_strdup(words ? "" : setting->value),
                   .excluded = opal_strdup("")};
    bool negated = setting->value[0] == '^';
    char word[OPAL_WORD_MAX];
    for (const char *list = setting->value; words && opal_words_next(&list, word);) {
        const char *name = negated && word[0] == '^' ? word + 1 : word;
        const char *ours = translate_word(words, name, negated);
        if (ours[0] != '^' || ours == word)
            add_words(negated ? &result.excluded : &result.included, ours);
        else if (!negated)
            add_words(&result.excluded, ours + 1);
    }
    if (*result.included && *result.excluded) { /* "ucx,ob1" allows whatever either does */
        remove_words(&result.excluded, result.included);
        *result.included = '\0';
    }
    return result;
}

/* Open MPI's MTLs serve only the PML "cm", so "mtl" is ignored if "pml" selects ob1 without it. */
static bool is_idle(const alias *row)
{
    const opal_setting *pml = opal_setting_find("pml");
    return row->words == mtl_words && pml && opal_words_find(pml->value, "ob1") == 0 &&
           opal_words_find(pml->value, "cm") < 0;
}

/* Collects the translated settings for one parameter, with the one under its own name first. */
static int gather(const char *ours, wish *wishes)
{
    int count = 0;
    const opal_setting *own = opal_setting_find(ours);
    for (const alias *row = aliases; row < aliases + OPAL_LENGTH(aliases); row++) {
        if (strcmp(row->names.ours, ours) != 0)
            continue;
        bool same_name = strcmp(row->names.theirs, ours) == 0;
        const opal_setting *setting = opal_setting_find(row->names.theirs);
        if (!setting || is_idle(row))
            continue;
        if (count == 0 && own && !same_name)
            wishes[count++] = translate(own, row->words ? no_words : NULL);
        wishes[count] = translate(setting, row->words);
        wishes[count++].aliased = !same_name || setting->foreign;
    }
    return count;
}

/* The components that `chosen` includes, less those excluded by settings of higher precedence. */
static char *still_included(const wish *chosen, const wish *wishes, int count)
{
    char *kept = opal_strdup(chosen->included);
    for (const wish *other = wishes; other < wishes + count; other++)
        if (opal_setting_beats(other->setting, chosen->setting))
            remove_words(&kept, other->excluded);
    return kept;
}

static char *all_excluded(const wish *wishes, int count)
{
    char *names = opal_strdup("");
    for (int i = 0; i < count; i++)
        add_words(&names, wishes[i].excluded);
    char *value = opal_format("%s%s", *names ? "^" : "", names);
    free(names);
    return value;
}

/* Several of Open MPI's parameters can bear on one of ours, as pml and btl do on transport. */
static void merge(const char *ours, const wish *wishes, int count)
{
    const wish *strongest = wishes, *chosen = NULL;
    for (const wish *next = wishes; next < wishes + count; next++) {
        if (opal_setting_beats(next->setting, strongest->setting))
            strongest = next;
        if (*next->included && (!chosen || opal_setting_beats(next->setting, chosen->setting)))
            chosen = next;
    }
    char *value = chosen ? still_included(chosen, wishes, count) : NULL;
    if (!value || !*value) {
        free(value);
        value = all_excluded(wishes, count);
        chosen = strongest;
    }
    opal_setting_add(&(opal_setting){.name = (char *)ours,
                                     .value = value,
                                     .origin = chosen->setting->origin,
                                     .source = strongest->setting->source,
                                     .foreign = strongest->setting->foreign,
                                     .aliased = chosen->aliased});
    free(value);
}

static bool is_first_of_its_kind(const alias *row)
{
    const alias *first = aliases;
    while (strcmp(first->names.ours, row->names.ours) != 0)
        first++;
    return first == row;
}

void opal_aliases_translate(void)
{
    for (const alias *row = aliases; row < aliases + OPAL_LENGTH(aliases); row++) {
        wish wishes[OPAL_LENGTH(aliases) + 1];
        int count = is_first_of_its_kind(row) ? gather(row->names.ours, wishes) : 0;
        if (count > 0)
            merge(row->names.ours, wishes, count);
        for (int i = 0; i < count; i++) {
            free(wishes[i].included);
            free(wishes[i].excluded);
        }
    }
}
