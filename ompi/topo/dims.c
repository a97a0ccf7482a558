/* MPI_Dims_create. Of all factorisations it finds the one whose largest and smallest factors are
 * closest, by branch and bound over the divisors. A tie goes to the larger small factors. */
#include <limits.h>
#include <string.h>

#include "generated/topo.h"
#include "ompi/core/error.h"

/* 1600 is the most divisors that an int has (2,095,133,040 does). None has 31 prime factors. */
enum { MOST_DIVISORS = 1600, MOST_FACTORS = 31 };

typedef struct search {
    int divisors[MOST_DIVISORS], divisor_count; /* rising */
    int primes[MOST_FACTORS], prime_count;      /* likewise */
    int length;                                 /* of a factorisation */
    int trial[MOST_FACTORS], best[MOST_FACTORS];
    int best_spread;
} search;

static void list_divisors(search *state, int number)
{
    int count = 0;
    for (int divisor = 1; divisor <= number / divisor; divisor++)
        if (number % divisor == 0)
            state->divisors[count++] = divisor;
    for (int i = count - 1; i >= 0; i--)
        if (number / state->divisors[i] != state->divisors[i])
            state->divisors[count++] = number / state->divisors[i];
    state->divisor_count = count;

    for (int i = 1; i < count; i++) {
        int divisor = state->divisors[i];
        if (number % divisor == 0)
            state->primes[state->prime_count++] = divisor;
        while (number % divisor == 0)
            number /= divisor;
    }
}

static int largest_prime_of(const search *state, int number)
{
    for (int i = state->prime_count - 1; i >= 0; i--)
        if (number % state->primes[i] == 0)
            return state->primes[i];
    return 1;
}

/* Exact up to INT_MAX, and above it otherwise. */
static int64_t power(int base, int exponent)
{
    int64_t result = 1;
    while (exponent-- > 0 && result <= INT_MAX)
        result *= base;
    return result;
}

static bool beats_best(const search *state, int spread)
{
    if (spread != state->best_spread)
        return spread < state->best_spread;
    int place = state->length - 1;
    while (place > 0 && state->trial[place] == state->best[place])
        place--;
    return state->trial[place] > state->best[place];
}

/* Tries each way to make `rest` from the factors at `place` and after, none above the one before.
 */
static void extend(search *state, int place, int rest)
{
    int left = state->length - place;
    if (left == 0) {
        int spread = state->trial[0] - state->trial[place - 1];
        if (beats_best(state, spread)) {
            state->best_spread = spread;
            memcpy(state->best, state->trial, sizeof state->best);
        }
        return;
    }
    int lowest = largest_prime_of(state, rest), highest = place ? state->trial[place - 1] : rest;
    for (int i = 0; i < state->divisor_count && state->divisors[i] <= highest; i++) {
        int factor = state->divisors[i];
        if (factor < lowest || rest % factor || power(factor, left) < rest)
            continue;
        state->trial[place] = factor;
        /* What every factor must reach for the spread to equal the best. */
        int needed = OPAL_MAX(1, state->trial[0] - state->best_spread);
        if (factor >= needed && power(needed, left - 1) <= rest / factor)
            extend(state, place + 1, rest / factor);
    }
}

int ompi_dims_create(int nnodes, int ndims, int dims[])
{
    if (ndims < 0)
        return ompi_negative(MPI_ERR_DIMS, "ndims", ndims);
    if (nnodes <= 0)
        return ompi_error(MPI_ERR_ARG, "nnodes is %d, which is not positive", nnodes);
    int rest = nnodes, unset = 0;
    for (int i = 0; i < ndims; i++) {
        if (dims[i] < 0)
            return ompi_error(MPI_ERR_DIMS, "dims[%d] is %d, which is negative", i, dims[i]);
        if (dims[i] > 0 && rest % dims[i])
            return ompi_error(MPI_ERR_DIMS, "nnodes is %d, which dims do not divide", nnodes);
        rest /= OPAL_MAX(dims[i], 1);
        unset += dims[i] == 0;
    }
    if (unset == 0)
        return rest == 1 ? MPI_SUCCESS
                         : ompi_error(MPI_ERR_DIMS, "nnodes is %d, and dims make a grid of %d",
                                      nnodes, nnodes / rest);

    search state = {.length = OPAL_MIN(unset, MOST_FACTORS), .best_spread = INT_MAX};
    list_divisors(&state, rest);
    extend(&state, 0, rest);
    for (int i = 0, next = 0; i < ndims; i++)
        if (dims[i] == 0)
            dims[i] = next < state.length ? state.best[next++] : 1;
    return MPI_SUCCESS;
}
