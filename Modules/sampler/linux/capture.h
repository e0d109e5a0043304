/* Captures: copies of a thread's x86-64 registers and its stacks, to be unwound later.
 *
 * Only a thread itself can read its registers, so a running one is sent SIGURG by a timer on its
 * own CPU clock. The kernel raises that signal on the way back to user mode, when there is no
 * system call to interrupt. SIGURG is ignored by default, so one that comes late does no harm. */
#pragma once

#include "os/clock.h"
#include "sampler/store.h"
#include "sampler/walk.h"

enum { /* as DWARF numbers them */
    REGISTER_SP = 7,
    REGISTER_PC = 16,
    REGISTERS
};
enum {
    STACK_COPY_LIMIT = 128 << 10
};

typedef struct {
    uint64_t registers[REGISTERS];
    bool has_all_registers; /* if not, only REGISTER_SP and REGISTER_PC */
    Ticks time;
    size_t size;
    char bytes[STACK_COPY_LIMIT]; /* from the stack pointer up */
} CStack;

/* Copies the stack as far as the outermost Python frame. Async-signal-safe. */
void capture_stack(CStack *stack, const MemoryReader *reader, const Walk *walk);

typedef struct {
    bool readable;
    Walk walk;
    CStack stack;
} Capture;

/* Whether the program has no handler of its own for the signal. */
bool capture_signal_is_free(void);

/* The handler stays installed until each install has had its uninstall. */
void capture_install(void);
void capture_uninstall(void);
bool capture_is_installed(void);

/* For the child of a fork, which has neither the tickers nor their timers. */
void capture_forget_users(void);

/* A thread's timer, and room for one capture. */
typedef struct Probe Probe;

/* Returns NULL if no timer or no memory is available. */
Probe *probe_new(const MemoryReader *reader, CollectorWatch *collector, Address thread_state,
                 ThreadIds ids);
void probe_free(Probe *probe);

/* Asks for a capture at the kernel's next tick that finds the thread running. */
void probe_request(Probe *probe);

/* Returns a capture once, or NULL. It is valid until the next request. */
const Capture *probe_collect(Probe *probe);
