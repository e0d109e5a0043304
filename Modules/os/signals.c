/* Signal handlers belong to the process, so their variables are not module state. */
#include "os/signals.h"

#include "os/clock.h"
#include "os/thread.h"

#include <signal.h>
#include <stdatomic.h>

#ifndef MS_WINDOWS
#include <sys/time.h>
#include <unistd.h>
#endif
#ifdef __linux__
#include <sys/prctl.h>
#endif

/* A signal that only raises a flag, for any thread to look at. A handler written in Python would
 * wait for the main thread, and make its system calls fail with EINTR. */
static atomic_bool raised;

static void
on_signal(int signal_number)
{
#ifdef MS_WINDOWS
    (void)PyOS_setsig(signal_number, on_signal); /* Each signal puts the default back. */
#endif
    raised = true;
}

/* Handles that signal until another handler is installed. Python's signal module is not told. */
static PyObject *
flag_signal(PyObject *Py_UNUSED(module), PyObject *number)
{
    int signal_number;
    if (!PyArg_Parse(number, "i", &signal_number)) {
        return NULL;
    }
#ifdef MS_WINDOWS
    bool failed = PyOS_setsig(signal_number, on_signal) == SIG_ERR;
#else
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART | SA_ONSTACK};
    (void)sigemptyset(&action.sa_mask);
    bool failed = sigaction(signal_number, &action, NULL) < 0;
#endif
    if (failed) {
        return PyErr_SetFromErrno(PyExc_OSError);
    }
    Py_RETURN_NONE;
}

/* Whether the signal has come since the last call. */
static PyObject *
take_signal_flag(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    return PyBool_FromLong(atomic_exchange(&raised, false));
}

/* The rest keeps SIGTERM deadly while the command line handles it.
 *
 * A handler written in Python runs only when the main thread is back in the interpreter, which a
 * long C call can put off for ever. And a signal that reaches a child just after fork() is
 * forgotten before any Python code sees it. So a C handler stands in front of Python's.
 */
#ifndef MS_WINDOWS
static void (*python_handler)(int);
static pid_t owner;
static unsigned int grace_seconds;
static bool timers_may_kill;
static volatile Ticks deadline; /* 0 until the countdown has begun */
static volatile sig_atomic_t fatal_signal = SIGTERM;

static void
terminate_now(int Py_UNUSED(signal_number))
{
    (void)signal(SIGTERM, SIG_DFL);
    (void)kill(getpid(), fatal_signal);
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
    if (signal_number != SIGTERM) {
        fatal_signal = SIGKILL; /* for which the other signal stands */
    }
    if (getpid() != owner) {
        terminate_now(signal_number);
        return;
    }
    if (deadline == 0 && !timers_may_kill) {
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

/* Puts on_sigterm in front of the handler that Python has installed for a signal. */
static int
stand_in_front(int signal_number, unsigned int grace)
{
    struct sigaction action;
    if (sigaction(signal_number, NULL, &action) < 0) {
        return -1;
    }
    if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN ||
        action.sa_handler == on_sigterm || (action.sa_flags & SA_SIGINFO)) {
        return 0;
    }
    python_handler = action.sa_handler;
    owner = getpid();
    grace_seconds = grace;
#ifdef HAVE_SAMPLER
    timers_may_kill = os_filter_may_kill(); /* which a signal handler may not ask */
#endif
    action.sa_handler = on_sigterm;
    return sigaction(signal_number, &action, NULL);
}
#endif

/* Let SIGTERM end the process after that many seconds, even if the handler now installed has not
 * run or finished. Installing another handler undoes this. Not under a seccomp filter that may
 * kill for the timer. */
static PyObject *
limit_sigterm_delay(PyObject *Py_UNUSED(module), PyObject *seconds)
{
#ifndef MS_WINDOWS /* where no handler can delay the termination of a process */
    unsigned int grace;
    if (!PyArg_Parse(seconds, "I", &grace)) {
        return NULL;
    }
    if (stand_in_front(SIGTERM, grace) < 0) {
        return PyErr_SetFromErrno(PyExc_OSError);
    }
#endif
    Py_RETURN_NONE;
}

/* If that countdown has begun, give it this many seconds from now, without interruptions. */
static PyObject *
restart_sigterm_countdown(PyObject *Py_UNUSED(module), PyObject *seconds)
{
#ifndef MS_WINDOWS
    unsigned int left;
    if (!PyArg_Parse(seconds, "I", &left)) {
        return NULL;
    }
    if (deadline != 0) {
        (void)alarm(left);
    }
#endif
    Py_RETURN_NONE;
}

/* Whether this thread has asked Linux for SIGKILL when the thread that forked it ends. */
static PyObject *
dies_with_parent(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
#ifdef __linux__
    int signal_number = 0;
    if (prctl(PR_GET_PDEATHSIG, &signal_number) == 0 && signal_number == SIGKILL) {
        Py_RETURN_TRUE;
    }
#endif
    Py_RETURN_FALSE;
}

/* (signal, seconds): ask for that signal instead, which Python must be handling. SIGKILL follows
 * it as SIGTERM does above. */
static PyObject *
delay_death_with_parent(PyObject *Py_UNUSED(module), PyObject *args)
{
#ifdef __linux__
    int signal_number;
    unsigned int grace;
    if (!PyArg_ParseTuple(args, "iI", &signal_number, &grace)) {
        return NULL;
    }
    if (stand_in_front(signal_number, grace) == 0) {
        (void)prctl(PR_SET_PDEATHSIG, (unsigned long)signal_number); /* or SIGKILL it remains */
    }
#endif
    Py_RETURN_NONE;
}

PyMethodDef signal_functions[] = {
    {"flag_signal", flag_signal, METH_O, NULL},
    {"take_signal_flag", take_signal_flag, METH_NOARGS, NULL},
    {"limit_sigterm_delay", limit_sigterm_delay, METH_O, NULL},
    {"restart_sigterm_countdown", restart_sigterm_countdown, METH_O, NULL},
    {"dies_with_parent", dies_with_parent, METH_NOARGS, NULL},
    {"delay_death_with_parent", delay_death_with_parent, METH_VARARGS, NULL},
    {0},
};
