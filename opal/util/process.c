/* The record of this process, which opal_pm_open() fills. */
#include "opal/util/process.h"

opal_process_info opal_process = {.rank = -1};
