/* Spends its time in libc, in a function that libc calls back, and in the vdso. */
#include <stdlib.h>
#include <time.h>

static int rows[10000];

static int compare(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }

static inline __attribute__((always_inline)) void shuffle_and_sort(void) {
    struct timespec now;
    for (int row = 0; row < 10000; row++) clock_gettime(CLOCK_MONOTONIC, &now), rows[row] = rand();
    qsort(rows, 10000, sizeof *rows, compare);
}

static __attribute__((noipa)) void work(void) {
    while (clock() < CLOCKS_PER_SEC) shuffle_and_sort();
}

int main(void) { work(); }
