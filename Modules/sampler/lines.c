#include "sampler/lines.h"

/* An entry starts with the one kind of byte that has its top bit set. That byte holds the entry's
 * form, and how many instructions it covers. Only these forms change the line. */
enum {
    ENTRY_START = 0x80,
    FORM_SAME_LINE = 10,
    FORM_TWO_LINES_ON = 12,
    FORM_NO_COLUMNS = 13,
    FORM_LONG = 14,
};

/* Six bits a byte, lowest first, with the sign in the very lowest. Wraps round if negative. */
static uint32_t
signed_number(const uint8_t *byte, const uint8_t *end)
{
    uint32_t number = 0;
    for (int shift = 0; byte < end && shift < 32; shift += 6, byte++) {
        number |= (uint32_t)(*byte & 0x3F) << shift;
        if (!(*byte & 0x40)) {
            break;
        }
    }
    return number & 1 ? 0 - (number >> 1) : number >> 1;
}

uint32_t
line_of(const uint8_t *table, size_t size, uint32_t first_line, int64_t instruction)
{
    uint32_t line = first_line;
    for (const uint8_t *byte = table, *end = table + size; byte < end && instruction >= 0; byte++) {
        if (*byte & ENTRY_START) {
            int form = (*byte >> 3) & 0xF;
            if (form >= FORM_SAME_LINE && form <= FORM_TWO_LINES_ON) {
                line += (uint32_t)(form - FORM_SAME_LINE);
            }
            else if (form == FORM_NO_COLUMNS || form == FORM_LONG) {
                line += signed_number(byte + 1, end);
            }
            instruction -= (*byte & 7) + 1;
        }
    }
    return line > INT32_MAX ? first_line : line;
}
