/* os/worker.h for Windows. */
#include "os/worker.h"

#include <process.h>
#include <windows.h>

_Static_assert(sizeof(SRWLOCK) == sizeof(void *) && sizeof(CONDITION_VARIABLE) == sizeof(void *),
               "Worker has a pointer's room for each");

static unsigned __stdcall
begin(void *argument)
{
    Worker *worker = argument;
    worker->run(worker->argument);
    return 0;
}

static void
close_handles(Worker *worker)
{
    HANDLE handles[] = {worker->thread, worker->timer, worker->alarm};
    for (size_t i = 0; i < Py_ARRAY_LENGTH(handles); i++) {
        if (handles[i] != NULL) {
            CloseHandle(handles[i]);
        }
    }
    *worker = (Worker){0};
}

int
worker_start(Worker *worker, void (*run)(void *argument), void *argument)
{
    /* Such a timer needs Windows 10 1803, and leaves the system's timer resolution alone. */
    const DWORD high_resolution = 2; /* older headers lack CREATE_WAITABLE_TIMER_HIGH_RESOLUTION */
    *worker = (Worker){.run = run, .argument = argument};
    InitializeSRWLock((SRWLOCK *)&worker->lock);
    InitializeConditionVariable((CONDITION_VARIABLE *)&worker->woken);
    worker->timer = CreateWaitableTimerExW(NULL, NULL, high_resolution, TIMER_ALL_ACCESS);
    if (worker->timer == NULL) {
        return GetLastError() == ERROR_INVALID_PARAMETER ? ENOTSUP : ENOMEM;
    }
    worker->alarm = CreateEventW(NULL, FALSE, FALSE, NULL);
    if (worker->alarm != NULL) {
        worker->thread = (HANDLE)_beginthreadex(NULL, WORKER_STACK_SIZE, begin, worker,
                                                STACK_SIZE_PARAM_IS_A_RESERVATION, NULL);
    }
    if (worker->thread == NULL) {
        close_handles(worker);
        return EAGAIN;
    }
    return 0;
}

void
worker_join(Worker *worker)
{
    if (worker_is_running(worker)) {
        WaitForSingleObject(worker->thread, INFINITE);
        close_handles(worker);
    }
}

bool
worker_is_running(const Worker *worker)
{
    return worker->thread != NULL;
}

void
worker_lock(Worker *worker)
{
    AcquireSRWLockExclusive((SRWLOCK *)&worker->lock);
}

void
worker_unlock(Worker *worker)
{
    ReleaseSRWLockExclusive((SRWLOCK *)&worker->lock);
}

void
worker_wake(Worker *worker)
{
    WakeConditionVariable((CONDITION_VARIABLE *)&worker->woken);
    SetEvent(worker->alarm);
}

void
worker_wait(Worker *worker)
{
    SleepConditionVariableSRW((CONDITION_VARIABLE *)&worker->woken, (SRWLOCK *)&worker->lock,
                              INFINITE, 0);
}

/* A condition variable's own timeout lasts until the scheduler's next tick. */
bool
worker_sleep_until(Worker *worker, Ticks deadline)
{
    const Ticks shortest = 20000; /* a thread of high priority that never slept would starve all */
    Ticks now = clock_monotonic();
    Ticks left = Py_MAX(deadline, now + shortest) - now;
    LARGE_INTEGER from_now = {.QuadPart = -(LONGLONG)((left + 99) / 100)};
    HANDLE either[] = {worker->alarm, worker->timer};
    worker_unlock(worker);
    bool woken = SetWaitableTimer(worker->timer, &from_now, 0, NULL, NULL, FALSE) &&
                 WaitForMultipleObjects(2, either, FALSE, INFINITE) == WAIT_OBJECT_0;
    worker_lock(worker);
    return woken;
}
