/* Lives for about 3 ms, some of it in the dynamic linker and the kernel. */
#include <math.h>
#include <time.h>

static __attribute__((noipa)) double work(double sum) {
    for (int turn = 0; turn < 1000; turn++) sum = sin(sum) + 1;
    return sum;
}

int main(void) {
    double sum = 0;
    while (clock() < CLOCKS_PER_SEC * 3 / 1000) sum = work(sum);
    return sum > 9;
}
