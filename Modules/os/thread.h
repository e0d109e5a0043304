/* What the system can tell about another thread of this process, without disturbing it.
 * Its CPU time is in clock.h. */
#pragma once

#include "os/clock.h"

typedef enum {
    ANSWER_NO,
    ANSWER_YES,
    ANSWER_UNKNOWN, /* this system never tells */
    ANSWER_NO_PROC, /* there is no /proc, or it is that of another namespace */
    ANSWER_DENIED   /* the process is not dumpable, as after a change of user */
} Answer;

/* Whether it is running, or waiting only for a CPU. `cpu_time` is a reading that was just taken. */
Answer os_thread_is_runnable(unsigned long native_id, Ticks cpu_time);

/* Sets up the calling thread to wake on time, and otherwise to keep out of the program's way. */
void os_thread_stand_aside(bool filtered);

#ifdef __linux__
/* Whether the CPU time of a thread has grown whenever the thread has run. */
#define CPU_TIME_IS_EXACT true

/* The thread whose native id is the process's: in the child of a fork, the one that forked.
 * 0 if there is no telling. */
uintptr_t os_thread_leader(void);

/* Whether a seccomp filter might kill the process for a call that it forbids. If so, the calling
 * thread must keep out of systemd's sets @resources, @ipc and @timer, which services often deny. */
bool os_filter_may_kill(void);
#else
#define CPU_TIME_IS_EXACT false
#define os_thread_leader() 0
#define os_filter_may_kill() false
#endif
