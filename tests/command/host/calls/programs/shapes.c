// Functions of many shapes, each called a known number of times. The argument chooses among them.
#include <dlfcn.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define APART __attribute__((noipa))
#define PAGE 4096

static volatile long sink;

static char *pages(long count) {
    char *start = mmap(0, count * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(start, count * PAGE, MADV_NOHUGEPAGE);
    return start;
}

// Its first instruction is a store, which the kernel must step.
APART void three_faults(volatile char *at) { at[0] = at[PAGE] = at[2 * PAGE] = 1; }

static void *fault(void *calls) {
    char *start = pages(3 * (long)calls);
    for (long i = 0; i < (long)calls; i++) three_faults(start + 3 * PAGE * i);
    return 0;
}

// A tail call into the C library.
APART void nap(void) { usleep(20000); }

APART void empty(void) {}

APART long recurse(volatile char *at, long depth) {
    *at = 1;
    sink = depth > 1 ? recurse(at + PAGE, depth - 1) : 0;
    return depth;
}

APART void tail_calls(char *at) { three_faults(at); }

APART int odd(long n);
APART int even(long n) { return n == 0 ? 1 : odd(n - 1); }
APART int odd(long n) { return n == 0 ? 0 : even(n - 1); }

APART void through_pointer(void (*callee)(void)) { callee(); }

// Its loop begins at its first instruction.
__asm__(".text\n.type loops, @function\nloops: dec %rdi\njnz loops\nret\n.size loops, . - loops");
void loops(long rounds);

// The kernel would take its first instruction for a jump.
__asm__(".text\n.type vector, @function\nvector: vpor %xmm1, %xmm0, %xmm0\nret\n.size vector, . - vector");
double vector(double, double);

// A probe on its second 0xc3 would change what it returns.
__asm__(".text\n.type has_data, @function\nhas_data: movzbl 1f+1(%rip), %eax\nret\n"
        "1: .byte 0x06, 0xc3\n.size has_data, . - has_data");
int has_data(void);

__attribute__((cold, noipa)) void rare(void) { sink++; }

APART long has_cold_part(long n) {
    if (n % 10 == 0) {
        rare();
        return sink * 7;
    }
    return n;
}

APART long has_table(long n) {
    switch (n % 8) {
    case 0: return sink + 1;
    case 1: return sink * 3;
    case 2: return sink - 9;
    case 3: return sink ^ 5;
    case 4: return sink << 2;
    case 5: return sink / 3;
    default: return 0;
    }
}

static jmp_buf out;

APART void jumps_out(long n) {
    if (n % 4 == 0) longjmp(out, 1);
}

APART void *ends_thread(void *unused) { pthread_exit(unused); }

// It may end in `shared`, but does end in a function that nothing leads to.
APART long shared(long n) { return sink += n; }
static long unseen(long n) { return n; }
static long (*volatile callback)(long) = unseen;
APART long handler(long n) { return n ? shared(n) : callback(n); }
static long (*volatile handlers[])(long) = {handler, shared};

APART long descend(long depth) {
    if (depth == 0) pthread_exit(0);
    return sink = descend(depth - 1);
}

static void *abandon(void *unused) {
    descend(200);
    return unused;
}

static inline __attribute__((always_inline)) long always_inlined(long n) { return n * sink; }

#ifdef PLUGIN
void in_plugin(void) { sink++; }
#endif

static void flow(void) {
    char *start = pages(3000);
    for (long i = 0; i < 10; i++) recurse(start + 30 * PAGE * i, 30);
    for (long i = 0; i < 100; i++) tail_calls(start + PAGE * (300 + 3 * i));
    long sum = has_data() + always_inlined(2);
    for (volatile long i = 0; i < 100; i++) {
        empty();
        loops(5);
        through_pointer(empty);
        sum += even(4) + has_cold_part(i) + has_table(i) + vector(0.0, 2.0);
        if (!setjmp(out)) jumps_out(i);
    }
    for (int i = 0; i < 3; i++) {
        pthread_t thread;
        pthread_create(&thread, 0, ends_thread, 0);
        pthread_join(thread, 0);
    }
    printf("%ld\n", sum);
}

int main(int, char **words) {
    if (!strcmp(words[1], "faults")) {
        pthread_t threads[64];
        long count = atol(words[2]);
        for (long i = 0; i < count; i++) pthread_create(&threads[i], 0, fault, (void *)(2000 / count));
        for (long i = 0; i < count; i++) pthread_join(threads[i], 0);
    } else if (!strcmp(words[1], "naps")) {
        for (int i = 0; i < 15; i++) nap();
    } else if (!strcmp(words[1], "handlers")) {
        for (volatile int i = 0; i < 20; i++) handlers[i % 2](i >= 14);
    } else if (!strcmp(words[1], "abandon")) {
        for (int i = 0; i < 1500; i++) {
            pthread_t thread;
            pthread_create(&thread, 0, abandon, 0);
            pthread_join(thread, 0);
        }
        for (int i = 0; i < 100; i++) empty();
    } else if (!strcmp(words[1], "plugin")) {
        void (*found)(void) = dlsym(dlopen(words[2] ? words[2] : "./plugin.so", RTLD_NOW), "in_plugin");
        for (int i = 0; i < 50; i++) found();
    } else {
        flow();
    }
}
