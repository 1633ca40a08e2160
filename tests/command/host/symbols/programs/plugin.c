/* As a library, faults below a frame of ROOM bytes. As a program, loads two such libraries in turn at one address. */
#include <dlfcn.h>

#include "touch.h"

#ifdef ROOM
static __attribute__((noipa)) void fault(volatile char *page) {
    madvise((char *)page, 1, MADV_DONTNEED);
    *page = 1;
}

void plugin(char *page) {
    char room[ROOM];
    for (int turn = 0; turn < 100; turn++) fault(page), usleep(3000);
    __asm__ volatile("" : : "r"(room) : "memory");
}
#else
int main(void) {
    char *page = fresh_pages();
    for (int turn = 0; turn < 4; turn++) {
        void *library = dlopen(turn % 2 ? "./large.so" : "./small.so", RTLD_NOW);
        ((void (*)(char *))dlsym(library, "plugin"))(page);
        dlclose(library);
    }
}
#endif
