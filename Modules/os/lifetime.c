#include "os/lifetime.h"

#ifdef MS_WINDOWS
#include <windows.h>
#else
#include <pthread.h>
#endif

void
lifetime_init(Lifetime *lifetime, LifetimeCallbacks callbacks)
{
    static Lock lock;
    if (lifetime->ready) {
        return;
    }
    lock_take(&lock);
    if (!lifetime->ready) {
#ifdef MS_WINDOWS
        lifetime->key = FlsAlloc(callbacks.on_thread_end);
        lifetime->ready = lifetime->key != FLS_OUT_OF_INDEXES;
#else
        pthread_key_t key = 0;
        bool have_key = pthread_key_create(&key, callbacks.on_thread_end) == 0;
        lifetime->key = key;
        lifetime->ready = have_key && pthread_atfork(callbacks.before_fork, callbacks.after_fork,
                                                     callbacks.in_child) == 0;
#endif
    }
    lock_give(&lock);
}

bool
lifetime_follow_thread(const Lifetime *lifetime, void *value)
{
#ifdef MS_WINDOWS
    return lifetime->ready && FlsSetValue(lifetime->key, value);
#else
    return lifetime->ready && pthread_setspecific((pthread_key_t)lifetime->key, value) == 0;
#endif
}
