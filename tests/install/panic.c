/* No input makes the library panic, but a broken clock does. That must end as a status. */
#define _POSIX_C_SOURCE 200809L
#include <tenon.h>

#include <errno.h>
#include <stdio.h>
#include <time.h>

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int clock_gettime(clockid_t clock, struct timespec *time) {
    (void)clock;
    (void)time;
    errno = EINVAL;
    return -1;
}

int main(void) {
    tenon_backend cpu;
    const tenon_status first = tenon_auto_calibrate();
    const tenon_status second = tenon_backend_open("cpu", &cpu);
    printf("%s, and then %s\n", tenon_status_name(first), tenon_status_name(second));
    return 0;
}
