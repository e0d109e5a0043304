#include "sampler/gate.h"

#include "sampler/capture.h"

#include <pthread.h>
#include <stdatomic.h>

static atomic_int forks, tickers_inside;
static int init_error;

static void
before_fork(void)
{
    forks++;
    while (tickers_inside > 0) {
        clock_pause();
    }
}

static void
after_fork(void)
{
    forks--;
}

static void
in_child(void)
{
    forks = 0;
    tickers_inside = 0;
    capture_forget_users();
}

static void
follow_forks(void)
{
    init_error = pthread_atfork(before_fork, after_fork, in_child);
}

int
gate_init(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, follow_forks);
    return init_error;
}

void
gate_enter(void)
{
    for (tickers_inside++; forks > 0; tickers_inside++) {
        tickers_inside--;
        clock_pause();
    }
}

void
gate_leave(void)
{
    tickers_inside--;
}
