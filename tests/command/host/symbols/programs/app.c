/* Faults in the function that -DNAME names, takes its argument as its name, and waits for a line. */
#include <stdio.h>
#include <sys/prctl.h>

#include "touch.h"

static char table[PAGES * STEP] __attribute__((aligned(STEP)));

static __attribute__((noipa)) void NAME(void) { touch(table); }

int main(int count, char **arguments) {
    if (count > 1) prctl(PR_SET_NAME, arguments[1]);
    madvise(table, sizeof table, MADV_NOHUGEPAGE);
    NAME();
    getchar();
}
