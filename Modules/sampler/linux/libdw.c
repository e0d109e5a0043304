#include "sampler/linux/libdw.h"

#include <dlfcn.h>

#define FIND(name) ((libdw->name = dlsym(library, "dwfl_" #name)) != NULL)

const char *
libdw_load(Libdw *libdw)
{
    void *library = dlopen("libdw.so.1", RTLD_NOW | RTLD_LOCAL);
    bool complete = library != NULL && FIND(begin) && FIND(end) && FIND(linux_proc_report) &&
                    FIND(linux_proc_find_elf) && FIND(report_end) && FIND(getmodules) &&
                    FIND(addrmodule) && FIND(module_info) && FIND(module_getelf) &&
                    FIND(attach_state) && FIND(thread_state_registers) && FIND(getthread_frames) &&
                    FIND(frame_pc) && FIND(frame_reg) && FIND(linux_proc_maps_report) &&
                    dlinfo(library, RTLD_DI_LINKMAP, &libdw->link) == 0;
    if (complete) {
        return NULL;
    }
    const char *error = dlerror();
    return error != NULL ? error : "libdw.so.1 cannot be loaded";
}
