#include "sampler/gate.h"

#include "os/lifetime.h"

static atomic_int forks, tickers_inside;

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
}

int
gate_init(void)
{
    static Lifetime lifetime;
    lifetime_init(&lifetime, (LifetimeCallbacks){NULL, before_fork, after_fork, in_child});
    return lifetime.ready ? 0 : ENOMEM;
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
