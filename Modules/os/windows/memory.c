/* os/memory.h for Windows. */
#include "os/memory.h"

#include <windows.h>

#include <psapi.h> /* after windows.h, which it needs */

/* Reading a guard page fails, but also takes the guard off, and a thread's stack grows by means of
 * one. A stale pointer into the stack of an ended thread can lead to that of a new thread. */

enum {
    PAGE_BYTES = 4096,
    PAGES_AT_ONCE = 32
};

typedef PSAPI_WORKING_SET_EX_INFORMATION Page;

/* VirtualQuery takes long in a large allocation, so it is kept for pages that are not resident. */
static bool
are_unguarded(Page *pages, size_t count)
{
    bool told = QueryWorkingSetEx(GetCurrentProcess(), pages, (DWORD)(count * sizeof(Page)));
    for (const Page *page = pages; page < pages + count; page++) {
        MEMORY_BASIC_INFORMATION region = {.Protect = page->VirtualAttributes.Win32Protection};
        bool known = (told && page->VirtualAttributes.Valid) ||
                     VirtualQuery(page->VirtualAddress, &region, sizeof region) != 0;
        if (!known || region.Protect & PAGE_GUARD) {
            return false;
        }
    }
    return true;
}

static bool
may_read(const Piece *pieces, size_t count)
{
    Page pages[PAGES_AT_ONCE];
    size_t listed = 0;
    for (const Piece *piece = pieces; piece < pieces + count; piece++) {
        size_t lead = piece->from % PAGE_BYTES;
        for (size_t offset = 0; offset < lead + piece->size; offset += PAGE_BYTES) {
            if (listed == PAGES_AT_ONCE && !are_unguarded(pages, listed)) {
                return false;
            }
            listed %= PAGES_AT_ONCE;
            pages[listed++] = (Page){.VirtualAddress = (void *)(piece->from - lead + offset)};
        }
    }
    return listed == 0 || are_unguarded(pages, listed);
}

bool
memory_copy(const MemoryReader *reader, const Piece *pieces, size_t count)
{
    if (!may_read(pieces, count)) {
        return false;
    }
    for (const Piece *piece = pieces; piece < pieces + count; piece++) {
        if (piece->size > 0 && !ReadProcessMemory(GetCurrentProcess(), (const void *)piece->from,
                                                  piece->to, piece->size, NULL)) {
            return false;
        }
    }
    return true;
}
