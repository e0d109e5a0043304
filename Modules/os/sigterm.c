/* Keeps SIGTERM deadly while the command line handles it.
 *
 * A handler written in Python runs only when the main thread is back in the interpreter, which a
 * long C call can put off for ever. And a signal that reaches a child just after fork() is
 * forgotten before any Python code sees it. So a C handler stands in front of Python's.
 */
#include "os/sigterm.h"

#include "os/clock.h"

#ifndef MS_WINDOWS
#include <signal.h>
#include <sys/time.h>
#include <unistd.h>

/* Signal handlers belong to the process, so this is not module state. */
static void (*python_handler)(int);
static pid_t owner;
static unsigned int grace_seconds;
static volatile Ticks deadline; /* 0 until the signal has come */

static void
terminate_now(int Py_UNUSED(signal_number))
{
    (void)signal(SIGTERM, SIG_DFL);
    (void)kill(getpid(), SIGTERM);
}

/* A SIGTERM that arrives just before the main thread blocks interrupts nothing, and Python's
 * handler would never run. Each tick of the countdown interrupts the wait again. */
static void
on_tick(int signal_number)
{
    if (clock_monotonic() >= deadline) {
        terminate_now(signal_number);
    }
}

static void
on_sigterm(int signal_number)
{
    if (getpid() != owner) {
        terminate_now(signal_number);
        return;
    }
    if (deadline == 0) {
        deadline = clock_monotonic() + (Ticks)grace_seconds * 1000000000;
        /* The program would be dead by now, so it has no more use for its alarm. */
        struct sigaction tick = {.sa_handler = on_tick};
        struct itimerval often = {.it_interval.tv_usec = 50000, .it_value.tv_usec = 50000};
        (void)sigemptyset(&tick.sa_mask);
        (void)sigaction(SIGALRM, &tick, NULL);
        (void)setitimer(ITIMER_REAL, &often, NULL);
    }
    python_handler(signal_number);
}
#endif

PyObject *
limit_sigterm_delay(PyObject *Py_UNUSED(module), PyObject *seconds)
{
#ifndef MS_WINDOWS /* where no handler can delay the termination of a process */
    unsigned int grace;
    struct sigaction action;
    if (!PyArg_Parse(seconds, "I", &grace)) {
        return NULL;
    }
    if (sigaction(SIGTERM, NULL, &action) < 0) {
        return PyErr_SetFromErrno(PyExc_OSError);
    }
    if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN ||
        action.sa_handler == on_sigterm || (action.sa_flags & SA_SIGINFO)) {
        Py_RETURN_NONE;
    }
    python_handler = action.sa_handler;
    owner = getpid();
    grace_seconds = grace;
    action.sa_handler = on_sigterm;
    if (sigaction(SIGTERM, &action, NULL) < 0) {
        return PyErr_SetFromErrno(PyExc_OSError);
    }
#endif
    Py_RETURN_NONE;
}
