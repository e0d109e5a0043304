/* Hearing from the operating system when a thread ends or the process forks. */
#pragma once

#include "compat/compat.h"

typedef struct {
    void (*on_thread_end)(void *value);
    void (*before_fork)(void), (*after_fork)(void), (*in_child)(void);
} Lifetime;

/* Only the first call counts. */
void lifetime_init(const Lifetime *callbacks);

/* Has on_thread_end called with `value` as the calling thread ends. */
bool lifetime_follow_thread(void *value);
