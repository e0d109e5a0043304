#include "base/scope_info.h"

_Atomic(ScopeListener *) scope_listener;

static uint64_t
hash_text(uint64_t hash, const char *text)
{
    do { /* FNV-1a, with the NUL, so that "ab", "c" differs from "a", "bc" */
        hash = (hash ^ (unsigned char)*text) * UINT64_C(0x100000001B3);
    } while (*text++ != '\0');
    return hash;
}

ScopeInfo
scope_info_make(const char *name, const char *layer, const char *phase, bool subtract)
{
    ScopeInfo info = {name ? name : "", layer ? layer : "", phase ? phase : "", subtract, NULL};
    uint64_t hash = UINT64_C(0xCBF29CE484222325) + subtract;
    hash = hash_text(hash_text(hash_text(hash, info.name), info.layer), info.phase);
    info.key = (ScopeKey)(uintptr_t)(hash ? hash : 1); /* NOLINT(performance-no-int-to-ptr) */
    return info;
}
