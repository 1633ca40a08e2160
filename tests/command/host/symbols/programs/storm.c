/* Faults in the function that -DNAME names, once at its start and once for each line that it reads.
   With an argument, the first line has it fill the recorder's ring with mappings and run that program. */
#include <stdio.h>

#include "touch.h"

static __attribute__((noipa)) void NAME(char *pages) { touch(pages); }

int main(int count, char **arguments) {
    do {
        NAME(fresh_pages());
        fclose(fopen(count > 1 ? "first-ran" : "second-ran", "w"));
    } while (getchar() != EOF && count == 1);
    for (int i = 0; count > 1 && i < 20000; i++)
        munmap(mmap(0, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 4096);
    return count > 1 && execl(arguments[1], arguments[1], NULL);
}
