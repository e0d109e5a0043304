/* The few functions of elfutils' libdw that unwinding takes. They are declared here and looked up
 * at run time, so that only those who ask for C frames need the library. */
#pragma once

#include "compat/layout.h"

typedef struct Dwfl Dwfl;
typedef struct DwflModule DwflModule;
typedef struct DwflThread DwflThread;
typedef struct DwflFrame DwflFrame;

typedef int FindElf(DwflModule *, void **user_data, const char *name, Address start, char **path,
                    void **elf);

typedef struct {
    FindElf *find_elf;
    int (*find_debug_file)(DwflModule *, void **, const char *, Address, const char *, const char *,
                           uint32_t, char **);
    void *unused[2];
} DwflFileCallbacks;

typedef struct {
    int (*next_thread)(Dwfl *, void *argument, void **thread_argument);
    bool (*get_thread)(Dwfl *, int id, void *argument, void **thread_argument);
    bool (*read_word)(Dwfl *, Address, uint64_t *word, void *argument);
    bool (*set_registers)(DwflThread *, void *thread_argument);
    void *unused[2];
} DwflThreadCallbacks;

typedef struct {
    Address link; /* libdw's own entry in the loader's list of libraries */

    /* Each has "dwfl_" before its name in the library. */
    Dwfl *(*begin)(const DwflFileCallbacks *);
    void (*end)(Dwfl *);
    DwflModule *(*report_module)(Dwfl *, const char *name, Address start, Address end);
    FindElf *linux_proc_find_elf;
    int (*report_end)(Dwfl *, void *, void *);
    ptrdiff_t (*getmodules)(Dwfl *, int (*)(DwflModule *, void **, const char *, Address, void *),
                            void *, ptrdiff_t);
    DwflModule *(*addrmodule)(Dwfl *, Address);
    const char *(*module_info)(DwflModule *, void ***user_data, Address *start, Address *end,
                               void *, void *, void *, void *);
    void *(*module_getelf)(DwflModule *, Address *bias);
    bool (*attach_state)(Dwfl *, void *elf, int pid, const DwflThreadCallbacks *, void *);
    bool (*thread_state_registers)(DwflThread *, int first, unsigned count, const uint64_t *);
    int (*getthread_frames)(Dwfl *, int id, int (*)(DwflFrame *, void *), void *);
    bool (*frame_pc)(DwflFrame *, Address *pc, bool *is_exact);
    int (*frame_reg)(DwflFrame *, unsigned number, uint64_t *value);
} Libdw;
