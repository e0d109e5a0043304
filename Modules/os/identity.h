/* Tells the calling thread from every other living one, in an instruction or two. */
#pragma once

#include "compat/compat.h"

#ifdef _MSC_VER
#include <intrin.h>
#endif

/* The address of the system's own block for the thread, so never 0. */
static inline uintptr_t
os_thread_identity(void)
{
    uintptr_t block;
#if defined(_MSC_VER) && defined(_M_X64)
    block = __readgsqword(0x30); /* NT_TIB.Self */
#elif defined(_MSC_VER) && defined(_M_ARM64)
    block = __getReg(18);
#elif defined(__GNUC__) && defined(__x86_64__) && defined(MS_WINDOWS)
    __asm__("mov %%gs:0x30, %0" : "=r"(block));
#elif defined(__GNUC__) && defined(__x86_64__) && defined(__linux__)
    __asm__("mov %%fs:0, %0" : "=r"(block));
#elif defined(__GNUC__) && defined(__x86_64__) && defined(__APPLE__)
    __asm__("mov %%gs:0, %0" : "=r"(block));
#elif defined(__GNUC__) && defined(__aarch64__) && defined(__linux__)
    __asm__("mrs %0, tpidr_el0" : "=r"(block));
#elif defined(__GNUC__) && defined(__aarch64__) && defined(__APPLE__)
    __asm__("mrs %0, tpidrro_el0" : "=r"(block));
    block &= ~(uintptr_t)7; /* older kernels keep the CPU's number there */
#else
    block = PyThread_get_thread_ident();
#endif
    return block;
}
