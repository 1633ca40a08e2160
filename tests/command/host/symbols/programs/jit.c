/* Faults in code that it made and named in a perf map, and waits for a line. */
#include <stdio.h>
#include <string.h>

#include "touch.h"

/* Stores a byte where its argument points, and returns. */
#ifdef __x86_64__
static const unsigned code[] = {0xc30107c6};
#else
static const unsigned code[] = {0x3900001f, 0xd65f03c0};
#endif

int main(void) {
    char path[64], *pages = fresh_pages();
    char *made = mmap(0, sizeof code, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(made, code, sizeof code);
    __builtin___clear_cache(made, made + sizeof code);
    sprintf(path, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "w");
    fprintf(map, "%p %zx JS:*hot loop\n", made, sizeof code);
    fclose(map);
    for (int page = 0; page < PAGES; page++) ((void (*)(char *))made)(pages + page * STEP);
    getchar();
}
