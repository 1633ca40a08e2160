/* Faults in a signal handler. */
#include <signal.h>

#include "touch.h"

static void handle(int number) { touch(fresh_pages()); }

static __attribute__((noipa)) int interrupted(void) { return raise(SIGUSR1) + 1; }

int main(void) {
    signal(SIGUSR1, handle);
    return interrupted() - 1;
}
