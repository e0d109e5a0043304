/* From an instruction to its line, by a copy of a code object's co_linetable. */
#pragma once

#include "compat/compat.h"

/* An instruction that has no line is given that of the one before. Any bytes are safe to pass. */
uint32_t line_of(const uint8_t *table, size_t size, uint32_t first_line, int64_t instruction);
