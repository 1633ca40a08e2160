/* Sorts for a second, 300 frames below one of 40 KB. */
#include <stdlib.h>
#include <string.h>
#include <time.h>

static int rows[10000];

static int compare(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }

static __attribute__((noipa)) int descend(int frames) {
    if (frames > 1) {
        volatile int result = descend(frames - 1);
        return result;
    }
    while (clock() < CLOCKS_PER_SEC) {
        for (int row = 0; row < 10000; row++) rows[row] = rand();
        qsort(rows, 10000, sizeof *rows, compare);
    }
    return 0;
}

static __attribute__((noipa)) int under_large_frame(void) {
    char room[40000];
    memset(room, 0, sizeof room);
    __asm__ volatile("" : : "r"(room) : "memory");
    return descend(300) + room[9];
}

int main(void) { return under_large_frame() != 0; }
