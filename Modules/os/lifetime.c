#include "os/lifetime.h"

#ifdef MS_WINDOWS
#include <windows.h>

/* The value of a key. Windows keeps one for each fibre; a thread without any counts as one. */
typedef struct {
    const Lifetime *lifetime;
    void *value;
    DWORD thread;
} Followed;

typedef BOOLEAN NTAPI Question(void);
static Question *process_is_ending; /* which no header declares */

/* Windows also calls this as the process ends, once it has killed the other threads with whatever
 * locks they held. And it calls it on any thread that deletes the fibre, while its own goes on. */
static void WINAPI
on_fibre_end(void *argument)
{
    Followed *followed = argument;
    if (followed == NULL || (process_is_ending != NULL && process_is_ending())) {
        return;
    }
    if (followed->thread == GetCurrentThreadId()) {
        followed->lifetime->on_thread_end(followed->value);
    }
    free(followed);
}

static bool
subscribe(Lifetime *lifetime, LifetimeCallbacks callbacks)
{
    if (process_is_ending == NULL) {
        FARPROC found = GetProcAddress(GetModuleHandleW(L"ntdll.dll"), "RtlDllShutdownInProgress");
        process_is_ending = (Question *)(void (*)(void))found;
    }
    lifetime->key = FlsAlloc(on_fibre_end);
    return lifetime->key != FLS_OUT_OF_INDEXES;
}

static bool
follow(const Lifetime *lifetime, void *value)
{
    Followed *followed = FlsGetValue(lifetime->key);
    if (followed == NULL) {
        followed = malloc(sizeof *followed);
        if (followed == NULL || !FlsSetValue(lifetime->key, followed)) {
            free(followed);
            return false;
        }
    }
    *followed = (Followed){lifetime, value, GetCurrentThreadId()};
    return true;
}

#else
#include <pthread.h>

static bool
subscribe(Lifetime *lifetime, LifetimeCallbacks callbacks)
{
    pthread_key_t key = 0;
    bool have_key = pthread_key_create(&key, lifetime->on_thread_end) == 0;
    lifetime->key = key;
    return have_key &&
           pthread_atfork(callbacks.before_fork, callbacks.after_fork, callbacks.in_child) == 0;
}

static bool
follow(const Lifetime *lifetime, void *value)
{
    return pthread_setspecific((pthread_key_t)lifetime->key, value) == 0;
}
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
        lifetime->on_thread_end = callbacks.on_thread_end;
        lifetime->ready = subscribe(lifetime, callbacks);
    }
    lock_give(&lock);
}

bool
lifetime_follow_thread(const Lifetime *lifetime, void *value)
{
    return lifetime->ready && follow(lifetime, value);
}
