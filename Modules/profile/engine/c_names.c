#include "profile/engine/c_names.h"

#ifdef __linux__
#include <link.h>
#include <sys/stat.h>
#endif

typedef struct Library {
    struct Library *next;
    uintptr_t start, end, bias;
    int64_t stamp[3];
    char path[];
} Library;

/* Libraries are only ever added. The newest is first, so it hides one unloaded from its address. */
static _Atomic(Library *) libraries;

#ifdef __linux__
typedef struct {
    uintptr_t address;
    Library *found;
} Search;

static int
try_library(struct dl_phdr_info *info, size_t Py_UNUSED(size), void *argument)
{
    Search *search = argument;
    uintptr_t start = UINTPTR_MAX, end = 0;
    for (int i = 0; i < info->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &info->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD) {
            start = Py_MIN(start, info->dlpi_addr + segment->p_vaddr);
            end = Py_MAX(end, info->dlpi_addr + segment->p_vaddr + segment->p_memsz);
        }
    }
    if (search->address < start || search->address >= end) {
        return 0;
    }
    const char *given = info->dlpi_name[0] ? info->dlpi_name : "/proc/self/exe";
    char *real = realpath(given, NULL);
    const char *path = real ? real : given;
    struct stat file = {0};
    stat(path, &file); /* the functions of a deleted file get no names */
    size_t path_size = strlen(path) + 1;
    search->found = malloc(sizeof(Library) + path_size);
    if (search->found != NULL) {
        int64_t modified = (int64_t)file.st_mtim.tv_sec * 1000000000 + file.st_mtim.tv_nsec;
        *search->found = (Library){
            NULL, start, end, info->dlpi_addr, {(int64_t)file.st_ino, file.st_size, modified}};
        memcpy(search->found->path, path, path_size);
    }
    free(real);
    return 1;
}

static Library *
ask_loader(uintptr_t address)
{
    Search search = {address, NULL};
    dl_iterate_phdr(try_library, &search);
    return search.found;
}
#else
#define ask_loader(address) NULL
#endif

static const Library *
add_library(uintptr_t address)
{
    Library *library = ask_loader(address);
    while (library && !atomic_compare_exchange_weak(&libraries, &library->next, library)) {
    }
    return library;
}

static const Library *
library_at(uintptr_t address)
{
    for (const Library *known = libraries; known != NULL; known = known->next) {
        if (known->start <= address && address < known->end) {
            return known;
        }
    }
    return add_library(address);
}

void
c_names_add_library(const void *address)
{
    add_library((uintptr_t)address);
}

static PyObject *
place_of(uintptr_t address)
{
    const Library *library = library_at(address);
    int64_t numbers[4] = {(int64_t)address};
    const char *path = "";
    if (library != NULL) {
        numbers[0] = (int64_t)(address - library->bias);
        memcpy(&numbers[1], library->stamp, sizeof library->stamp);
        path = library->path;
    }
    size_t length = strlen(path);
    SavedError pending = error_save();
    PyObject *place = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)(sizeof numbers + length));
    error_restore(pending);
    if (place != NULL) {
        memcpy(PyBytes_AS_STRING(place), numbers, sizeof numbers);
        memcpy(PyBytes_AS_STRING(place) + sizeof numbers, path, length + 1);
    }
    return place;
}

Subentry *
c_names_prepare_call(Track *track, const void *function)
{
    Subentry *subentry = track_find_call(track, function);
    if (likely(subentry)) {
        return subentry;
    }
    const Entry *known = track_find_entry(track, function);
    PyObject *name = known ? Py_NewRef(known->name) : place_of((uintptr_t)function);
    subentry = name ? track_prepare_call(track, function, name) : NULL;
    Py_XDECREF(name);
    return subentry;
}
