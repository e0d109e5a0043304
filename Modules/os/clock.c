#include "os/clock.h"

#ifdef MS_WINDOWS
#include <windows.h>

Ticks
clock_monotonic(void)
{
    LARGE_INTEGER count, frequency;
    QueryPerformanceCounter(&count);
    QueryPerformanceFrequency(&frequency);
    Ticks seconds = count.QuadPart / frequency.QuadPart, rest = count.QuadPart % frequency.QuadPart;
    return seconds * 1000000000 + rest * 1000000000 / frequency.QuadPart;
}

Ticks
cpu_clock_read_own(void)
{
    ULARGE_INTEGER created, ended, kernel, user; /* in units of 100 ns */
    GetThreadTimes(GetCurrentThread(), (FILETIME *)&created, (FILETIME *)&ended,
                   (FILETIME *)&kernel, (FILETIME *)&user);
    return (kernel.QuadPart + user.QuadPart) * 100;
}

void
clock_pause(void)
{
    Sleep(1);
}

#else
#include <pthread.h>

Ticks
cpu_clock_read_own(void)
{
    return clock_read(CLOCK_THREAD_CPUTIME_ID);
}

void
clock_pause(void)
{
    nanosleep(&(struct timespec){.tv_nsec = 50000}, NULL);
}
#endif

static const CpuClock NO_CPU_CLOCK = INT64_MIN;

CpuClock
cpu_clock_of_this_thread(void)
{
#ifdef HAVE_PTHREAD_GETCPUCLOCKID
    clockid_t clock;
    if (pthread_getcpuclockid(pthread_self(), &clock) == 0) {
        return clock;
    }
#endif
    return NO_CPU_CLOCK;
}

Ticks
cpu_clock_read(CpuClock clock)
{
#ifdef MS_WINDOWS
    return 0;
#else
    return clock == NO_CPU_CLOCK ? 0 : clock_read((clockid_t)clock);
#endif
}

#if defined(__linux__) && defined(__GNUC__) && defined(__x86_64__)
#define COUNTER_CLOCKSOURCE "tsc\n"
#elif defined(__linux__) && defined(__GNUC__) && defined(__aarch64__)
#define COUNTER_CLOCKSOURCE "arch_sys_counter\n"
#endif

/* Linux checks the counter for drift and skew, and keeps its own time by it only if it passes. */
bool
clock_counter_is_reliable(void)
{
#ifdef COUNTER_CLOCKSOURCE
    const char *path = "/sys/devices/system/clocksource/clocksource0/current_clocksource";
    const char *choice = getenv("FASTLSPROF_CLOCK");
    FILE *file = choice && strcmp(choice, "monotonic") == 0 ? NULL : fopen(path, "re");
    if (file == NULL) {
        return false;
    }
    char source[32];
    bool trusted = fgets(source, sizeof source, file) && strcmp(source, COUNTER_CLOCKSOURCE) == 0;
    (void)fclose(file);
    return trusted;
#else
    return false;
#endif
}

static ClockPair
read_pair(void)
{
    /* A long gap means that the thread was interrupted between the readings. */
    const Ticks long_gap = 1000;
    const int attempts = 4;
    ClockPair best = {0};
    Ticks best_gap = UINT64_MAX;
    for (int attempt = 0; attempt < attempts && best_gap > long_gap; attempt++) {
        Ticks before = clock_counter();
        Ticks monotonic = clock_monotonic();
        Ticks gap = clock_counter() - before;
        if (gap < best_gap) {
            best_gap = gap;
            best = (ClockPair){before + gap / 2, monotonic};
        }
    }
    return best;
}

static ClockPair
pair_sum(ClockPair a, ClockPair b)
{
    return (ClockPair){a.counter + b.counter, a.monotonic + b.monotonic};
}

static ClockPair
current_period(const CounterRate *rate)
{
    ClockPair start = rate->started;
    ClockPair now = start.monotonic != 0 ? read_pair() : start;
    return (ClockPair){now.counter - start.counter, now.monotonic - start.monotonic};
}

void
counter_rate_start(CounterRate *rate, const ClockPair *known)
{
    const Ticks enough_nanoseconds = 10000000;
    if (known->monotonic >= enough_nanoseconds) {
        rate->elapsed = *known;
    }
    else {
        rate->started = read_pair();
    }
}

void
counter_rate_stop(CounterRate *rate, ClockPair *known)
{
    ClockPair period = current_period(rate);
    *rate = (CounterRate){.elapsed = pair_sum(rate->elapsed, period)};
    *known = pair_sum(*known, period);
}

double
counter_rate_unit(const CounterRate *rate)
{
    ClockPair elapsed = pair_sum(rate->elapsed, current_period(rate));
    if (elapsed.counter == 0 || elapsed.monotonic == 0) {
        return NANOSECOND; /* no time has passed, so any unit will do */
    }
    return (double)elapsed.monotonic * NANOSECOND / (double)elapsed.counter;
}

double
clock_date(void)
{
#ifdef MS_WINDOWS
    const double seconds_from_1601_to_1970 = 11644473600;
    FILETIME now;
    GetSystemTimePreciseAsFileTime(&now);
    uint64_t ticks = (uint64_t)now.dwHighDateTime << 32 | now.dwLowDateTime;
    return (double)(ticks - (uint64_t)seconds_from_1601_to_1970 * 10000000) / 1e7;
#else
    return (double)clock_read(CLOCK_REALTIME) * NANOSECOND;
#endif
}
