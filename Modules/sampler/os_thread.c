#include "os_thread.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

bool
os_thread_is_runnable(unsigned long native_id, Ticks cpu_time)
{
    if (cpu_clock_read(os_thread_cpu_clock(native_id)) != cpu_time) {
        return true;
    }
    char text[128];
    (void)snprintf(text, sizeof text, "/proc/self/task/%lu/stat", native_id);
    int file = open(text, O_RDONLY | O_CLOEXEC);
    if (file < 0) {
        return true;
    }
    ssize_t size = read(file, text, sizeof text - 1);
    close(file);
    text[Py_MAX(size, 0)] = '\0';
    const char *name_end = strrchr(text, ')'); /* "id (name) state ..." */
    return name_end == NULL || strncmp(name_end, ") R", 3) == 0;
}

void
os_thread_await_removal(unsigned long native_id)
{
    enum {
        PATIENCE = 1000
    };
    for (int i = 0; i < PATIENCE && syscall(SYS_tgkill, getpid(), native_id, 0) == 0; i++) {
        clock_pause();
    }
}

void
os_thread_stand_aside(void)
{
    prctl(PR_SET_NAME, "fastlsprof");
    prctl(PR_SET_TIMERSLACK,
          1UL); /* or the kernel would wake it together with the program's timers */
#ifdef SYS_close_range
    /* A file table of its own: it takes no number that the program expects, nor keeps a file open.
     */
    enum {
        UNSHARE = 2
    };
    syscall(SYS_close_range, 0U, ~0U, UNSHARE);
#endif
}
