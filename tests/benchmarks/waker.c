/* The least that a sampler's thread can do: wake at a fixed rate. */

#include <time.h>

void
wake_until(const volatile int *stop, long nanoseconds)
{
    const long second = 1000000000;
    struct timespec next;
    clock_gettime(CLOCK_MONOTONIC, &next);
    while (!*stop) {
        next.tv_sec += (next.tv_nsec + nanoseconds) / second;
        next.tv_nsec = (next.tv_nsec + nanoseconds) % second;
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &next, NULL);
    }
}
