#include "profile/engine/timer.h"

#include <math.h>

static const double WRAP_SECONDS = 18446744073709551616.0 / DOUBLE_TIMER_PRECISION;

static TimerReading
read_ticks(PyObject *value)
{
    if (!PyIndex_Check(value)) {
        PyErr_Format(PyExc_TypeError, "a timer with a timeunit must return an integer, not %.100s",
                     Py_TYPE(value)->tp_name);
        return (TimerReading){0};
    }
    long long ticks = PyLong_AsLongLong(value);
    return (TimerReading){.valid = ticks != -1 || !PyErr_Occurred(), .ticks = (Ticks)ticks};
}

static TimerReading
read_seconds(PyObject *value)
{
    double seconds = PyFloat_AsDouble(value);
    if (seconds == -1.0 && PyErr_Occurred()) {
        return (TimerReading){0};
    }
    if (!isfinite(seconds)) {
        PyErr_Format(isnan(seconds) ? PyExc_ValueError : PyExc_OverflowError,
                     "a timer must return a finite number, not %R", value);
        return (TimerReading){0};
    }
    Ticks ticks;
    if (PyLong_Check(value)) { /* exact, even beyond the 53 bits of a double */
        ticks = PyLong_AsUnsignedLongLongMask(value) * (Ticks)DOUBLE_TIMER_PRECISION;
    }
    else {
        ticks = (Ticks)round(fmod(fabs(seconds), WRAP_SECONDS) * DOUBLE_TIMER_PRECISION);
        ticks = seconds < 0 ? 0 - ticks : ticks;
    }
    return (TimerReading){.valid = true, .ticks = ticks, .seconds = seconds};
}

TimerReading
timer_read(PyObject *timer, bool counts_ticks)
{
    TimerReading reading = {0};
    PyObject *value = PyObject_CallNoArgs(timer);
    if (value != NULL) {
        reading = counts_ticks ? read_ticks(value) : read_seconds(value);
    }
    if (!reading.valid) {
        report_timer_error(timer);
    }
    Py_XDECREF(value);
    return reading;
}

bool
stopwatch_advance(Stopwatch *stopwatch, TimerReading reading)
{
    if (!reading.valid) {
        return true;
    }
    bool started = stopwatch->last.valid;
    bool in_range = !started || fabs(reading.seconds - stopwatch->first_seconds) < WRAP_SECONDS / 2;
    if (started && in_range) {
        stopwatch->now += reading.ticks - stopwatch->last.ticks;
    }
    else {
        stopwatch->first_seconds = reading.seconds;
    }
    stopwatch->last = reading;
    return in_range;
}

void
timer_report_overflow(PyObject *timer)
{
    PyErr_SetString(PyExc_OverflowError, "the timer has moved by 2**31 seconds or more; "
                                         "if it does not count seconds, give a timeunit");
    report_timer_error(timer);
}
