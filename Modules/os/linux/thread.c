#include "os/linux/thread.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Leaves the text empty if the file cannot be read. */
static void
read_about(unsigned long native_id, const char *name, char *text, size_t room)
{
    (void)snprintf(text, room, "/proc/self/task/%lu/%s", native_id, name);
    int file = open(text, O_RDONLY | O_CLOEXEC);
    ssize_t size = 0;
    if (file >= 0) {
        size = read(file, text, room - 1);
        close(file);
    }
    text[Py_MAX(size, 0)] = '\0';
}

bool
os_thread_is_runnable(unsigned long native_id, Ticks cpu_time)
{
    if (os_thread_cpu_time(native_id) != cpu_time) {
        return true;
    }
    char text[128];
    read_about(native_id, "stat", text, sizeof text);
    const char *name_end = strrchr(text, ')'); /* "id (name) state ..." */
    return name_end == NULL || strncmp(name_end, ") R", 3) == 0;
}

bool
os_thread_is_waiting(unsigned long native_id, uint64_t *sp, uint64_t *pc)
{
    char text[256];
    read_about(native_id, "syscall", text, sizeof text); /* "running", or "number ... sp pc" */
    uint64_t *from_the_end[] = {pc, sp};
    for (size_t i = 0; i < Py_ARRAY_LENGTH(from_the_end); i++) {
        char *space = strrchr(text, ' ');
        if (space == NULL) {
            return false;
        }
        *from_the_end[i] = strtoull(space, NULL, 16);
        *space = '\0';
    }
    return *pc != 0;
}

bool
os_thread_blocks(unsigned long native_id, int signal)
{
    static const char label[] = "\nSigBlk:";
    char text[8192];
    read_about(native_id, "status", text, sizeof text);
    const char *line = strstr(text, label);
    return line == NULL || (strtoull(line + strlen(label), NULL, 16) >> (signal - 1) & 1) != 0;
}

void
os_thread_await_removal(unsigned long native_id)
{
    const int attempts = 1000;
    for (int i = 0; i < attempts && syscall(SYS_tgkill, getpid(), native_id, 0) == 0; i++) {
        clock_pause();
    }
}

/* From Linux 6.12, a thread with a short time slice gets the CPU as soon as it wakes. Otherwise
 * one that shares a CPU with the program would tend to run when the program sleeps. */
static void
ask_for_short_slices(void)
{
    struct { /* sched_attr, which older C libraries lack */
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice, priority;
        uint64_t slice, deadline, period;
    } attributes = {0};
    if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) == 0 &&
        attributes.policy == SCHED_OTHER) {
        attributes.slice = 100000;
        syscall(SYS_sched_setattr, 0, &attributes, 0);
    }
}

void
os_thread_stand_aside(void)
{
    ask_for_short_slices();
    prctl(PR_SET_NAME, "fastlsprof");
    prctl(PR_SET_TIMERSLACK, 1UL); /* or it would wake together with the program's timers */
#ifdef SYS_close_range
    /* A file table of its own: it takes no number the program expects, nor keeps a file open. */
    const unsigned int unshare_flag = 2;
    syscall(SYS_close_range, 0U, ~0U, unshare_flag);
#endif
}
