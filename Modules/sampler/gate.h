/* Keeps fork() and the work of every ticker apart. A fork from C stops no sampler first, and its
 * child must find each store whole and no lock held. A ticker inside waits for no other thread. */
#pragma once

#include "compat/compat.h"

/* Before the first ticker starts. Returns 0 or an errno value. */
int gate_init(void);

void gate_enter(void);
void gate_leave(void);
