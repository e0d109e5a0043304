/* Signal handlers belong to the process, so their variables are not module state. */
#include "os/signals.h"

#include "os/clock.h"
#include "os/thread.h"

#include <signal.h>
#include <stdatomic.h>

#ifdef MS_WINDOWS
#include <windows.h>
#else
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

/* The rest keeps a fatal signal deadly while a run handles it.
 *
 * A handler written in Python runs only when the main thread is back in the interpreter, which a
 * long C call can put off for ever. A signal that reaches a child just after fork() is forgotten
 * before any Python code sees it. And Python's handler also runs for a signal that was only
 * simulated, which must not be fatal. So a C handler stands in front of Python's.
 */
static void (*python_handler)(int);
static unsigned int grace_seconds;
static atomic_int fatal_signal; /* the one to die of, once a signal has come */

/* Ends the process as that signal does by default. Any thread or signal handler may call it. */
static void
die(int signal_number)
{
    (void)signal(signal_number, SIG_DFL);
#ifndef MS_WINDOWS
    sigset_t only;
    (void)sigemptyset(&only);
    (void)sigaddset(&only, signal_number);
    (void)pthread_sigmask(SIG_UNBLOCK, &only, NULL);
#endif
    (void)raise(signal_number);
}

#ifdef MS_WINDOWS
static PyObject *write_profiles;
static atomic_uint write_seconds; /* 0 until the write has begun */

static void
on_fatal_signal(int signal_number)
{
    fatal_signal = signal_number;
    python_handler(signal_number);
}

static DWORD WINAPI
write_on_this_thread(void *Py_UNUSED(unused))
{
    PyGILState_STATE state = PyGILState_Ensure();
    Py_XDECREF(PyObject_CallNoArgs(write_profiles));
    PyErr_Clear(); /* The process is about to end. */
    PyGILState_Release(state);
    return 0;
}

/* Windows calls this on a new thread for Ctrl-C, Ctrl-Break and the closing of the console, and
 * interrupts no wait of the main thread. So a third thread writes, and this one keeps the time. */
static BOOL WINAPI
on_console_event(DWORD event)
{
    int signal_number = event == CTRL_C_EVENT ? SIGINT : SIGBREAK;
    if (PyOS_getsig(signal_number) != on_fatal_signal) {
        return FALSE;
    }
    HANDLE writer = CreateThread(NULL, 0, write_on_this_thread, NULL, 0, NULL);
    if (writer != NULL) {
        if (WaitForSingleObject(writer, grace_seconds * 1000) == WAIT_TIMEOUT) {
            (void)WaitForSingleObject(writer, write_seconds * 1000);
        }
        (void)CloseHandle(writer);
    }
    (void)signal(signal_number, SIG_DFL);
    return FALSE; /* The system's own handler ends the process. */
}

static int
stand_in_front(int signal_number)
{
    static bool has_console_handler;
    if (!has_console_handler) {
        has_console_handler = SetConsoleCtrlHandler(on_console_event, TRUE);
    }
    PyOS_sighandler_t previous = PyOS_setsig(signal_number, on_fatal_signal);
    if (previous == SIG_ERR) {
        return -1;
    }
    python_handler = previous;
    return 0;
}
#else
static pid_t owner;
static bool timers_may_kill;
static volatile Ticks deadline; /* 0 until the countdown has begun */

/* A signal that arrives just before the main thread blocks interrupts nothing, and Python's
 * handler would never run. Each tick of the countdown interrupts the wait again. */
static void
on_tick(int Py_UNUSED(signal_number))
{
    if (clock_monotonic() >= deadline) {
        die(fatal_signal);
    }
}

static void
on_fatal_signal(int signal_number)
{
    /* A library that handles a signal may also call the handler that it replaced, where it would
     * have skipped the default action. Only SIGTERM is still a request to end then. */
    if (signal_number != SIGTERM && PyOS_getsig(signal_number) != on_fatal_signal) {
        return;
    }
    int cause = signal_number, none = 0;
#ifdef __linux__
    if (signal_number >= SIGRTMIN) { /* A run guards one such signal, which announces SIGKILL. */
        cause = SIGKILL;
    }
#endif
    if (getpid() != owner) {
        die(cause);
        return;
    }
    if (atomic_compare_exchange_strong(&fatal_signal, &none, cause) && !timers_may_kill) {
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

static int
stand_in_front(int signal_number)
{
    struct sigaction action;
    if (sigaction(signal_number, NULL, &action) < 0) {
        return -1;
    }
    if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN ||
        action.sa_handler == on_fatal_signal || (action.sa_flags & SA_SIGINFO)) {
        return 0;
    }
    python_handler = action.sa_handler;
    if (owner != getpid()) { /* What has come so far was meant for the parent. */
        fatal_signal = 0;
        deadline = 0;
        owner = getpid();
    }
#ifdef HAVE_SAMPLER
    timers_may_kill = os_filter_may_kill(); /* which a signal handler may not ask */
#endif
    action.sa_handler = on_fatal_signal;
    return sigaction(signal_number, &action, NULL);
}
#endif

/* (signal, seconds, write): stand in front of the handler that Python has just installed. The
 * signal ends the process after that many seconds, even if Python's handler has not run, unless a
 * seccomp filter may kill for the timer. Installing another handler undoes this. Windows calls
 * `write` for an event of the console. */
static PyObject *
guard_signal(PyObject *Py_UNUSED(module), PyObject *args)
{
    int signal_number;
    PyObject *write;
    if (!PyArg_ParseTuple(args, "iIO", &signal_number, &grace_seconds, &write)) {
        return NULL;
    }
#ifdef MS_WINDOWS
    if (write_profiles == NULL) {
        write_profiles = Py_NewRef(write);
    }
#endif
    if (stand_in_front(signal_number) < 0) {
        return PyErr_SetFromErrno(PyExc_OSError);
    }
    Py_RETURN_NONE;
}

/* "default", "guarded" or "other". Python's signal module misses the handlers that C installs. */
static PyObject *
signal_action(PyObject *Py_UNUSED(module), PyObject *number)
{
    int signal_number;
    if (!PyArg_Parse(number, "i", &signal_number)) {
        return NULL;
    }
    PyOS_sighandler_t handler = PyOS_getsig(signal_number);
    if (handler == SIG_DFL) {
        return PyUnicode_FromString("default");
    }
    return PyUnicode_FromString(handler == on_fatal_signal ? "guarded" : "other");
}

/* Returns the signal to die of, or 0 if no guarded signal has come. If the countdown has begun, it
 * gets this many seconds from now, without interruptions. */
static PyObject *
accept_fatal_signal(PyObject *Py_UNUSED(module), PyObject *seconds)
{
    unsigned int left;
    if (!PyArg_Parse(seconds, "I", &left)) {
        return NULL;
    }
#ifdef MS_WINDOWS
    write_seconds = left;
#else
    if (deadline != 0) {
        (void)alarm(left);
    }
#endif
    return PyLong_FromLong(fatal_signal);
}

static PyObject *
die_of_signal(PyObject *Py_UNUSED(module), PyObject *number)
{
    int signal_number;
    if (!PyArg_Parse(number, "i", &signal_number)) {
        return NULL;
    }
    die(signal_number);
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

/* Ask for that signal instead, which must be guarded. The process then dies of SIGKILL. */
static PyObject *
delay_death_with_parent(PyObject *Py_UNUSED(module), PyObject *number)
{
#ifdef __linux__
    int signal_number;
    if (!PyArg_Parse(number, "i", &signal_number)) {
        return NULL;
    }
    (void)prctl(PR_SET_PDEATHSIG, (unsigned long)signal_number); /* or SIGKILL it remains */
#endif
    Py_RETURN_NONE;
}

PyMethodDef signal_functions[] = {
    {"flag_signal", flag_signal, METH_O, NULL},
    {"take_signal_flag", take_signal_flag, METH_NOARGS, NULL},
    {"guard_signal", guard_signal, METH_VARARGS, NULL},
    {"signal_action", signal_action, METH_O, NULL},
    {"accept_fatal_signal", accept_fatal_signal, METH_O, NULL},
    {"die_of_signal", die_of_signal, METH_O, NULL},
    {"dies_with_parent", dies_with_parent, METH_NOARGS, NULL},
    {"delay_death_with_parent", delay_death_with_parent, METH_O, NULL},
    {0},
};
