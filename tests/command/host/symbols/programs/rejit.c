/* Faults in code that it calls `before`, then in code at the same address that it calls `after`.
   It names them in a perf map with -DMAP, in a jitdump with -DDUMP, and otherwise not at all. */
#include <elf.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "touch.h"

#ifdef __x86_64__
static const unsigned code[] = {0xc30107c6}, machine = EM_X86_64;
#else
static const unsigned code[] = {0x3900001f, 0xd65f03c0}, machine = EM_AARCH64;
#endif

static FILE *names;

static void run_as(const char *name, char *made) {
#if defined MAP
    fprintf(names, "%p %zx %s\n", made, sizeof code, name);
#elif defined DUMP
    static uint64_t index;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    struct {
        uint32_t kind, size;
        uint64_t time;
        uint32_t pid, tid;
        uint64_t vma, address, code_size, index;
    } load = {0, sizeof load + strlen(name) + 1 + sizeof code, now.tv_sec * 1000000000ull + now.tv_nsec,
              getpid(), getpid(), (uintptr_t)made, (uintptr_t)made, sizeof code, index++};
    fwrite(&load, sizeof load, 1, names);
    fwrite(name, strlen(name) + 1, 1, names);
    fwrite(code, sizeof code, 1, names);
#endif
    fflush(names);
    /* A file's times are coarse. */
    usleep(150000);
    char *pages = fresh_pages();
    for (int page = 0; page < PAGES; page++) ((void (*)(char *))made)(pages + page * STEP);
    usleep(150000);
}

int main(void) {
    char path[64], *made = mmap(0, sizeof code, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(made, code, sizeof code);
    __builtin___clear_cache(made, made + sizeof code);
#if defined MAP
    sprintf(path, "/tmp/perf-%d.map", getpid());
    names = fopen(path, "w");
#elif defined DUMP
    sprintf(path, "jit-%d.dump", getpid());
    names = fopen(path, "w+");
    uint32_t header[10] = {0x4a695444, 1, sizeof header, machine, 0, getpid()};
    fwrite(header, sizeof header, 1, names);
    mmap(0, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(names), 0);
#endif
    run_as("before", made);
    run_as("after", made);
}
