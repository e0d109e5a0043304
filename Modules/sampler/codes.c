#include "sampler/codes.h"

enum {
    LONGEST_TEXT = 4096,
    BATCH = MAX_PIECES / (1 + MARKS)
};

/* Appends a field to the draft, or as much of it as the limit allows. */
static bool
append_field(Blob *blob, int field, const MemoryReader *reader, Address data, size_t size,
             size_t limit)
{
    blob->field_size[field] = (uint32_t)Py_MIN(size, limit);
    return memory_read(reader, (char *)blob_field(blob, field), data, blob->field_size[field]);
}

static bool
append_text(Blob *blob, int field, const MemoryReader *reader, Address address, Mark *mark)
{
    PyASCIIObject header;
    if (!memory_read(reader, &header, address, sizeof header) || header.length < 0) {
        return false;
    }
    size_t width = header.state.kind;
    bool compact = header.state.compact;
    if ((compact && (Address)header.ob_base.ob_type != reader->text_type) ||
        (width != 1 && width != 2 && width != 4)) {
        return false;
    }
    Address data = address + (header.state.ascii ? sizeof header : sizeof(PyCompactUnicodeObject));
    if (!compact &&
        !memory_read(reader, &data, address + offsetof(PyUnicodeObject, data), sizeof data)) {
        return false;
    }
    blob->character_size[field] = (uint8_t)width;
    if (!append_field(blob, field, reader, data, (size_t)header.length * width,
                      LONGEST_TEXT * width)) {
        return false;
    }
    if (mark != NULL) {
        mark->size = Py_MIN(blob->field_size[field], MARK_SIZE);
        size_t offset = blob->field_size[field] - mark->size;
        mark->address = data + offset;
        memcpy(mark->text, blob_field(blob, field) + offset, mark->size);
    }
    return true;
}

PyObject *
codes_text_at(const MemoryReader *reader, Address address)
{
    Blob *blob = PyMem_Calloc(1, sizeof(Blob) + LONGEST_TEXT * sizeof(Py_UCS4));
    if (blob == NULL) {
        return PyErr_NoMemory();
    }
    PyObject *text = append_text(blob, FIELD_NAME, reader, address, NULL)
                         ? blob_text(blob, FIELD_NAME)
                         : Py_NewRef(Py_None);
    PyMem_Free(blob);
    return text;
}

static bool
append_line_table(Blob *blob, const MemoryReader *reader, Address address)
{
    PyVarObject header;
    size_t room = LARGEST_BLOB - (size_t)(blob_field(blob, FIELD_LINE_TABLE) - (char *)blob) - 4;
    return memory_read(reader, &header, address, sizeof header) && header.ob_size >= 0 &&
           append_field(blob, FIELD_LINE_TABLE, reader, address + offsetof(PyBytesObject, ob_sval),
                        (size_t)header.ob_size, room);
}

/* The copies of the bytecode come and go during a code object's life. */
static bool
same_code(CodeLayout one, CodeLayout other)
{
    one.bytecode_copies = other.bytecode_copies;
    return memcmp(&one, &other, sizeof one) == 0;
}

static bool
learn(Codes *codes, Store *store, const MemoryReader *reader, Address address,
      const CodeLayout *code, KnownCode *known)
{
    Blob *blob = &codes->draft.blob;
    *blob = (Blob){.kind = BLOB_PYTHON, .first_line = (uint32_t)code->first_line};
    *known = (KnownCode){.layout = *code, .instruction = INT64_MIN};
    Mark *marks = code->version == 0 ? known->marks : NULL;
    PyCodeObject copy;
    CodeLayout afterwards;
    if (!append_text(blob, FIELD_NAME, reader, code->name, NULL) ||
        !append_text(blob, FIELD_QUALIFIED_NAME, reader, code->qualified_name, marks) ||
        !append_text(blob, FIELD_FILE, reader, code->file, marks ? marks + 1 : NULL) ||
        !append_line_table(blob, reader, code->line_table) ||
        !memory_read(reader, &copy, address, CODE_SIZE) ||
        !layout_code(&copy, address, reader->code_type, &afterwards) ||
        !same_code(*code, afterwards)) {
        return false;
    }
    size_t size = (size_t)(blob_field(blob, FIELDS) - (char *)blob);
    memset(codes->draft.bytes + size, 0, 3);
    blob->size = (uint32_t)(size + 3) & ~3U;
    known->function = store_blob(store, blob);
    known->address = address;
    return true;
}

static KnownCode *
slot_for(Codes *codes, Address address)
{
    return &codes->known[((address * UINT64_C(0x9E3779B97F4A7C15)) >> 40) % CACHED_CODES];
}

/* What was just read of one frame's code object. */
typedef struct {
    const PyCodeObject *header;
    Mark marks[MARKS];
} Sighting;

static bool
is_known(const KnownCode *known, Address address, const CodeLayout *code, const Sighting *sighting)
{
    bool same = known->address == address && same_code(known->layout, *code);
    for (int i = 0; same && i < MARKS; i++) {
        const Mark *old = &known->marks[i], *now = &sighting->marks[i];
        same = old->address == now->address && memcmp(old->text, now->text, old->size) == 0;
    }
    return same;
}

/* An entry of co_linetable starts with the one kind of byte that has its top bit set. That holds
 * the entry's form, and how many instructions it covers. Only these forms change the line. */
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

/* An instruction that has no line is given that of the one before. Any bytes are safe to pass. */
static uint32_t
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

static bool
locate(Codes *codes, Store *store, const MemoryReader *reader, const FrameLayout *frame,
       const Sighting *sighting, Place *place)
{
    CodeLayout code;
    if (!layout_code(sighting->header, frame->code, reader->code_type, &code)) {
        return false;
    }
    Address bytecode = code.bytecode;
    Address copy_entry = code.bytecode_copies + (Address)frame->bytecode_copy * sizeof(Address);
    if (frame->bytecode_copy != 0 && !memory_read(reader, &bytecode, copy_entry, sizeof bytecode)) {
        return false;
    }
    int64_t instruction = (int64_t)(frame->instruction - bytecode) / INSTRUCTION_SIZE;
    if (instruction < -1 || instruction >= code.instructions) {
        return false;
    }
    *place =
        (Place){.started = frame->kind == FRAME_GENERATOR || instruction >= code.first_traceable};
    if (!place->started) {
        return true;
    }
    KnownCode *known = slot_for(codes, frame->code);
    if (!is_known(known, frame->code, &code, sighting) &&
        !learn(codes, store, reader, frame->code, &code, known)) {
        return false;
    }
    if (known->function != NO_INDEX && known->instruction != instruction) {
        const Blob *blob = store_blob_at(store, known->function);
        known->line = line_of((const uint8_t *)blob_field(blob, FIELD_LINE_TABLE),
                              blob->field_size[FIELD_LINE_TABLE], blob->first_line, instruction);
        known->instruction = instruction;
    }
    place->function = known->function;
    place->line = known->line;
    return true;
}

/* Reads the code objects of a batch of frames with one system call, and each of them once. */
static bool
look_at(Codes *codes, const MemoryReader *reader, const FrameLayout *frames, size_t count,
        PyCodeObject *headers, Sighting *sightings, const Sighting **sighting_of)
{
    Piece pieces[MAX_PIECES];
    size_t piece_count = 0;
    for (size_t i = 0; i < count; i++) {
        size_t first = 0;
        while (frames[first].code != frames[i].code) {
            first++;
        }
        sighting_of[i] = &sightings[first];
        if (first == i) { /* end to end, which is cheapest */
            sightings[i].header = headers;
            pieces[piece_count++] = (Piece){headers++, frames[i].code, sizeof *headers};
        }
    }
    for (size_t i = 0; i < count; i++) {
        if (sighting_of[i] != &sightings[i]) {
            continue;
        }
        const KnownCode *known = slot_for(codes, frames[i].code);
        for (int m = 0; m < MARKS; m++) {
            Mark *mark = &sightings[i].marks[m];
            *mark = known->address == frames[i].code ? known->marks[m] : (Mark){0};
            if (mark->size != 0) {
                pieces[piece_count++] = (Piece){mark->text, mark->address, mark->size};
            }
        }
    }
    if (memory_read_all(reader, pieces, piece_count)) {
        return true;
    }
    for (size_t i = 0; i < count; i++) { /* a mark may be in memory that has gone */
        slot_for(codes, frames[i].code)->address = 0;
    }
    return false;
}

bool
codes_locate(Codes *codes, Store *store, const MemoryReader *reader, const FrameLayout *frames,
             size_t count, Place *places)
{
    if (codes->generation != store->generation) {
        memset(codes->known, 0, sizeof codes->known);
        codes->generation = store->generation;
    }
    for (size_t start = 0; start < count; start += BATCH) {
        size_t batch = Py_MIN(count - start, BATCH);
        PyCodeObject headers[BATCH];
        Sighting sightings[BATCH];
        const Sighting *sighting_of[BATCH];
        if (!look_at(codes, reader, frames + start, batch, headers, sightings, sighting_of)) {
            return false;
        }
        for (size_t i = 0; i < batch; i++) {
            if (!locate(codes, store, reader, &frames[start + i], sighting_of[i],
                        &places[start + i])) {
                return false;
            }
        }
    }
    return true;
}
