#include "os/pages.h"

#ifdef MS_WINDOWS
#include <windows.h>
#else
#include <sys/mman.h>
#endif

void *
pages_new(size_t size)
{
#ifdef MS_WINDOWS
    return VirtualAlloc(NULL, size, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
#else
    void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return pages == MAP_FAILED ? NULL : pages;
#endif
}

void
pages_free(void *pages, size_t size)
{
#ifdef MS_WINDOWS
    VirtualFree(pages, 0, MEM_RELEASE);
#else
    munmap(pages, size);
#endif
}

void *
pages_clear(void *pages, size_t size)
{
#ifdef __linux__ /* where pages that are given back read as zeros, unless memory is locked */
    if (madvise(pages, size, MADV_DONTNEED) == 0) {
        return pages;
    }
#else
    void *fresh = pages_new(size);
    if (fresh != NULL) {
        pages_free(pages, size);
        return fresh;
    }
#endif
    return memset(pages, 0, size);
}
