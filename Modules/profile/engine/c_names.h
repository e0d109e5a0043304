/* Identifies the C functions in a profile. Reading symbols is too slow for an event, so a
 * function's name is only its location, as bytes: its address in its file, that file's inode, size
 * and time, all 64-bit integers, then its path. Python looks the symbol up when it reads the
 * profile. */
#pragma once

#include "profile/engine/track.h"

/* Notes which file is loaded at an address, before a new build can take its place on the disk. */
void c_names_add_library(const void *address);

/* track_prepare_call for a C function. Runs no Python code, and keeps a pending exception. */
Subentry *c_names_prepare_call(Track *track, const void *function);
