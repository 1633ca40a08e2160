/* Faults in library.cpp, then spends its time in a PLT stub and in the vdso. */
#include <time.h>

void query(void), nothing(void);

int main(void) {
    query();
    while (clock() < CLOCKS_PER_SEC / 5)
        for (int call = 0; call < 100000; call++) nothing(), time(0);
}
