/* What the kernel can tell about another thread of this process, without disturbing it. */
#pragma once

#include "os/clock.h"

typedef enum {
    ANSWER_NO,
    ANSWER_YES,
    ANSWER_NO_PROC, /* there is no /proc, or it is that of another namespace */
    ANSWER_DENIED   /* the process is not dumpable, as after a change of user */
} Answer;

/* Whether it is running, or waiting only for a CPU. `cpu_time` is a reading that was just taken. */
Answer os_thread_is_runnable(unsigned long native_id, Ticks cpu_time);

/* Whether it is waiting in the kernel, and if so with what stack pointer and program counter. */
Answer os_thread_is_waiting(unsigned long native_id, uint64_t *sp, uint64_t *pc);

/* Of a thread of another process: its CPU time as of the scheduler's last tick, or 0. */
Ticks os_foreign_thread_cpu_time(int pid, unsigned long native_id);
bool os_foreign_thread_is_runnable(int pid, unsigned long native_id);

/* If that thread is at work on the caller's CPU, moves the caller to another that it may use. Linux
 * can leave a thread that wakes briefly beside a busy one, even with a CPU idle. */
void os_make_way_for(int pid, unsigned long native_id);

bool os_has_proc(void);

/* The thread whose native id is the process's: in the child of a fork, the one that forked.
 * 0 if there is no telling. */
uintptr_t os_thread_leader(void);

/* Whether a seccomp filter might kill the process for a call that it forbids. If so, the calling
 * thread must keep out of systemd's sets @resources, @ipc and @timer, which services often deny. */
bool os_filter_may_kill(void);

/* Whether the user vouches for the calls that the sampler needs, which process_vm_writev is not. */
bool os_filter_is_ignored(void);

/* Also true if there is no telling. */
bool os_thread_blocks(unsigned long native_id, int signal);

/* Waits for a thread that has been joined to be gone from the kernel's count as well. */
void os_thread_await_removal(unsigned long native_id);

/* Sets up the calling thread to keep out of the program's way. */
void os_thread_stand_aside(bool filtered);
