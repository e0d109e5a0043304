/* The names of C functions. An event only notes where one is, as bytes: its address in its file,
 * that file's inode, size and time, all 64-bit integers, then its path. Whatever reads the profile
 * has fastlsprof._readout.c_functions look that up. */
#pragma once

#include "profile/engine/track.h"

/* Notes which file is loaded at an address, before a new build can take its place on the disk. */
void c_names_add_library(const void *address);

/* As track_prepare_call. Runs no Python code, and leaves a pending exception alone. */
Subentry *c_names_prepare_call(Track *track, const void *function);
