/* Takes PAGES page faults in the code of whichever function calls it. */
#include <sys/mman.h>
#include <unistd.h>

#define PAGES 200
#define STEP 65536 /* No page is larger. */

static inline char *fresh_pages(void) {
    char *start = (char *)mmap(0, PAGES * STEP, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(start, PAGES * STEP, MADV_NOHUGEPAGE);
    return start;
}

static inline __attribute__((always_inline)) void touch(volatile char *start) {
    for (int page = 0; page < PAGES; page++) start[page * STEP] = 1;
}
