#include "os/lifetime.h"

#include "os/lock.h"

static Lock lock;
static atomic_bool ready;

#ifdef MS_WINDOWS
#include <windows.h>

static DWORD key;

static bool
register_callbacks(const Lifetime *callbacks)
{
    key = FlsAlloc((PFLS_CALLBACK_FUNCTION)callbacks->on_thread_end);
    return key != FLS_OUT_OF_INDEXES;
}

bool
lifetime_follow_thread(void *value)
{
    return ready && FlsSetValue(key, value);
}

#else
#include <pthread.h>

static pthread_key_t key;

static bool
register_callbacks(const Lifetime *callbacks)
{
    return pthread_key_create(&key, callbacks->on_thread_end) == 0 &&
           pthread_atfork(callbacks->before_fork, callbacks->after_fork, callbacks->in_child) == 0;
}

bool
lifetime_follow_thread(void *value)
{
    return ready && pthread_setspecific(key, value) == 0;
}
#endif

void
lifetime_init(const Lifetime *callbacks)
{
    if (!ready) {
        lock_take(&lock);
        ready = ready || register_callbacks(callbacks);
        lock_give(&lock);
    }
}
