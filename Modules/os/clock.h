/* The built-in clocks. */
#pragma once

#include "compat/compat.h"

/* Unsigned, so that a clock may wrap round: only differences are used, and those are signed. */
typedef uint64_t Ticks;

static inline double
ticks_to_seconds(Ticks ticks, double unit)
{
    return (double)(int64_t)ticks * unit;
}

#define NANOSECOND 1e-9

#ifdef MS_WINDOWS
Ticks clock_monotonic(void); /* in nanoseconds */
#else
static inline Py_ALWAYS_INLINE Ticks
clock_read(clockid_t clock)
{
    struct timespec now;
    bool failed = clock_gettime(clock, &now) != 0 && clock != CLOCK_MONOTONIC; /* it cannot */
    return failed ? 0 : (Ticks)now.tv_sec * 1000000000 + (Ticks)now.tv_nsec;
}
#define clock_monotonic() clock_read(CLOCK_MONOTONIC)
#endif

/* A handle by which any thread can read the CPU time of the thread that made it. */
typedef int64_t CpuClock;
CpuClock cpu_clock_of_this_thread(void);

/* In nanoseconds; 0 if that thread has gone, or this system cannot tell. */
Ticks cpu_clock_read(CpuClock clock);
Ticks cpu_clock_read_own(void);

/* Whether the CPU's counter runs at one rate, in step on all cores. */
bool clock_counter_is_reliable(void);

static inline Ticks
clock_counter(void)
{
#if defined(__GNUC__) && defined(__x86_64__)
    return __builtin_ia32_rdtsc();
#elif defined(__GNUC__) && defined(__aarch64__)
    Ticks ticks;
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
    return ticks;
#else
    return clock_monotonic();
#endif
}

/* One moment, or one length of time, on both clocks. */
typedef struct {
    Ticks counter, monotonic;
} ClockPair;

/* Finds the counter's rate by timing the recording itself on both clocks. No recorded call is
 * longer than that, so none is off by more than the error of reading a pair, however short the
 * profile. */
typedef struct {
    ClockPair started; /* zero while stopped */
    ClockPair elapsed;
} CounterRate;

/* `known` adds up what all profilers have measured. Once that is enough, they stop measuring. */
void counter_rate_start(CounterRate *rate, const ClockPair *known);
void counter_rate_stop(CounterRate *rate, ClockPair *known);
double counter_rate_unit(const CounterRate *rate); /* seconds per tick */

/* Seconds since the epoch, as time.time() gives them. */
double clock_date(void);

/* Gives up the CPU for a moment. */
void clock_pause(void);
