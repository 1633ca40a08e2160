/* Takes 300 page faults, each at the end of a seeded path through frames of every kind, and prints each path. */
#include <alloca.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define FRAME(name) static __attribute__((noipa)) void name(void)
#define KEEP(memory) __asm__ volatile("" : : "r"(memory) : "memory")

static volatile char *page;
static int left;

FRAME(next);

FRAME(leaf) { *page = 1; }
FRAME(plain) { next(); KEEP(0); }
FRAME(large) { char room[3000]; KEEP(room); next(); KEEP(room); }
FRAME(sized) { char *room = alloca(16 + left * 8); KEEP(room); next(); KEEP(room); }
FRAME(aligned) { _Alignas(64) char room[64]; KEEP(room); next(); KEEP(room); }
/* Its frame address is an expression, which BPF leaves to the recorder. */
FRAME(realigned) { _Alignas(64) char room[64]; char *more = alloca(16 + left); KEEP(room); KEEP(more); next(); KEEP(room); }
FRAME(clobbers) { next(); __asm__ volatile("" : : : "rbx", "rbp", "r12"); }

static int compare(const void *a, const void *b) { next(); return 0; }
FRAME(sorts) { int rows[2] = {0}; qsort(rows, 2, sizeof *rows, compare); KEEP(rows); }

static void handle(int number) { next(); KEEP(0); }
FRAME(raises) { raise(SIGUSR1); KEEP(0); }

#define KIND(name) {name, #name}
static const struct { void (*call)(void); const char *name; } kinds[] = {
    KIND(plain), KIND(large), KIND(sized), KIND(aligned), KIND(clobbers), KIND(sorts), KIND(raises), KIND(realigned)};

FRAME(next) {
    if (left-- == 0) return leaf();
    int kind = rand() % 200 == 0 ? 7 : rand() % 7;
    printf(" %s", kinds[kind].name);
    kinds[kind].call();
    KEEP(0);
}

int main(void) {
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handle, .sa_flags = SA_NODEFER}, 0);
    page = mmap(0, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    srand(1);
    for (int path = 0; path < 300; path++) {
        madvise((char *)page, 1, MADV_DONTNEED);
        left = rand() % 12;
        next();
        puts("");
        usleep(4000);
    }
}
