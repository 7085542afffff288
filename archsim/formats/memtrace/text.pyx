"""Scans the text formats of memory trace.

All formats share the splitting of a line into fields. Each then has a parser, a function that turns those fields into
records.
"""

import re

import numpy as np

from archsim.core.errors import excerpt
from archsim.formats.memtrace import gem5_packet
from archsim.formats.memtrace.record import RECORD, Malformed

from libc.stdint cimport UINT64_MAX, uint8_t, uint32_t, uint64_t
from libc.string cimport memchr, strlen

from archsim.core.bits cimport unlikely
from archsim.formats.memtrace.record cimport Kind, Record, fault_of

cdef enum:
    MAX_FIELDS = 8
    MAX_RECORDS_PER_LINE = 2
    DIN_WORD_BYTES = 4
    LOWER_CASE_BIT = 0x20   # It is all that tells an ASCII letter from its capital.
    NO_OVERFLOW_BITS = 59   # A value of this many bits takes a further digit without overflowing.

cdef enum:  # Bases of numbers.
    DECIMAL = 10
    HEXADECIMAL = 16

# The classes of character. A hexadecimal digit's class is its value, so every class up to LETTER belongs to a field,
# and the classes from there up to COMMA separate fields.
cdef enum:
    LETTER = 16  # Or any other character that has no meaning of its own.
    SPACE
    QUOTE
    COMMA
    COMMENT
    NEWLINE


def class_of_character(str character):
    """Returns a character's entry in CLASS_OF. Ctrl-Z, which ends a DOS file, counts as a space."""
    if character in "0123456789abcdefABCDEF":
        return int(character, HEXADECIMAL)
    if character in " \t\f\v\x1a":
        return SPACE
    return {'"': QUOTE, ",": COMMA, ";": COMMA, "#": COMMENT, "\n": NEWLINE}.get(character, LETTER)


cdef uint8_t[256] CLASS_OF = [class_of_character(chr(code)) for code in range(256)]

SPREADSHEET_ERROR = re.compile(rb"#(N/A|NAME\?|(VALUE|REF|DIV/0|NUM|NULL)!)")
cdef uint64_t INST_FETCH = gem5_packet.INST_FETCH
cdef uint64_t NO_ACCESS = gem5_packet.NO_ACCESS


cdef struct Field:
    const uint8_t* start
    const uint8_t* end


# Adds the records of the line whose fields the scanner holds.
ctypedef int (*LineParser)(TextScanner) except -1


cdef class TextScanner:
    """Turns the lines of a trace in the text format `name` into records. Messages quote the `example` line."""

    cdef readonly uint64_t line         # The number of the last line scanned.
    cdef readonly dict caveats          # What the replay does not obey, each with its first line.
    cdef readonly bint has_remarks      # A din line had text after its fields.
    cdef readonly bint has_rare_labels  # A din line had a label other than a read's, a write's or a fetch's.
    cdef LineParser parser
    cdef str example
    cdef Field fields[MAX_FIELDS]       # Of the current line.
    cdef uint32_t field_count
    cdef uint32_t comma_count           # Between those fields.
    cdef Record* next_record
    cdef uint64_t instructions          # So far, in a ramulator-cpu trace.
    cdef uint64_t pc                    # What the next record gets as its pc.
    cdef uint64_t flags_seen            # gem5's flags whose caveats have been noted.
    cdef bint has_write_backs           # A ramulator-cpu line had the form of a filtered trace.
    cdef bint has_r_or_w                # A ramulator-cpu line had the form of an unfiltered trace.

    def __init__(self, str name, str example):
        self.example = example
        self.caveats = {}
        self.parser = parser_of(name)

    @staticmethod
    def has_fields(bytes lines):
        """Returns whether the lines hold more than blanks, separators and comments."""
        return any(line.partition(b"#")[0].strip(b' \t\f\v"\x1a,;') for line in lines.split(b"\n"))

    def scan(self, bytes lines):
        """Returns the records of the next lines, which must end in a newline. Sizes are 0 if the format has none."""
        cdef const uint8_t* at = lines
        cdef const uint8_t* end = at + len(lines)
        records = np.empty(MAX_RECORDS_PER_LINE * lines.count(b"\n") + 1, RECORD)
        cdef uint8_t[::1] raw = records.view(np.uint8)
        cdef Record* first_record = <Record*>&raw[0]
        self.next_record = first_record
        while at < end:
            self.line += 1
            if unlikely(is_valgrind_message(at)) and self.parser == parse_lackey:
                at = next_line(at, end)
                continue
            at = split_line(self, at, end)
            if self.field_count:
                self.parser(self)
        return records[:self.next_record - first_record]


cdef LineParser parser_of(str name) except NULL:
    """Returns the parser of the text format with this name."""
    if name in ("gem5-ascii", "gem5-ascii:flags"):
        return parse_gem5_with_flags
    if name == "gem5-ascii:pc":
        return parse_gem5_with_pc
    if name == "dramsim3":
        return parse_dramsim3
    if name == "ramulator":
        return parse_ramulator
    if name == "ramulator-cpu":
        return parse_ramulator_cpu
    if name == "ramulator2":
        return parse_ramulator2
    if name == "din":
        return parse_din
    if name == "lackey":
        return parse_lackey
    raise ValueError(f"{name} is not a text format")


# Splitting a line into fields.

cdef inline bint is_decimal_digit(uint8_t character) noexcept:
    return CLASS_OF[character] < DECIMAL


cdef inline bint is_valgrind_message(const uint8_t* line) noexcept:
    """Returns whether a line starts with "==" or "--", as valgrind's own messages do."""
    return (line[0] == b"=" or line[0] == b"-") and line[1] == line[0]


cdef inline const uint8_t* next_line(const uint8_t* at, const uint8_t* end) noexcept:
    """Returns the start of the next line. Every line ends in a newline."""
    return <uint8_t*>memchr(at, b"\n", end - at) + 1


cdef inline const uint8_t* split_line(TextScanner scanner, const uint8_t* at, const uint8_t* end) except NULL:
    """Stores the fields of the line that starts at `at` in the scanner, and returns the start of the next line."""
    cdef uint32_t character_class
    cdef uint32_t count = 0
    cdef uint32_t commas = 0
    cdef uint32_t new_commas = 0  # Since the last field.
    cdef bint in_quotes = False
    while True:
        character_class = CLASS_OF[at[0]]
        if character_class <= LETTER:
            if count >= 2 and unlikely(scanner.parser == parse_din) and not new_commas:
                if starts_din_remark(scanner, count, at):
                    at = next_line(at, end)
                    break
            if unlikely(count == MAX_FIELDS):
                fail(scanner, f"the line has more than {MAX_FIELDS} fields")
            if unlikely(new_commas > (1 if count else 0)):
                fail(scanner, "a field is empty")
            scanner.fields[count].start = at
            while CLASS_OF[at[0]] <= LETTER:
                at += 1
            scanner.fields[count].end = at
            count += 1
            commas += new_commas
            new_commas = 0
        elif character_class <= COMMA:
            if character_class == COMMA:
                if unlikely(in_quotes):
                    fail(scanner, "a field in quotes holds a comma; write numbers without separators")
                new_commas += 1
            elif unlikely(character_class == QUOTE):
                in_quotes = not in_quotes
            at += 1
        else:
            at = at + 1 if character_class == NEWLINE else skip_comment(scanner, at, end)
            break
    scanner.field_count = count
    scanner.comma_count = commas
    return at


cdef const uint8_t* skip_comment(TextScanner scanner, const uint8_t* at, const uint8_t* end) except NULL:
    """Returns the start of the line after a comment. Refuses a spreadsheet's error, which also starts with "#"."""
    cdef const uint8_t* after = next_line(at, end)
    if c"A" <= at[1] <= c"Z" and (error := SPREADSHEET_ERROR.match(at[:after - at])):
        fail(scanner, f"a field is the spreadsheet error {error[0].decode()}")
    return after


cdef bint starts_din_remark(TextScanner scanner, uint32_t fields_so_far, const uint8_t* at) except -1:
    """Returns whether a word of a din line comes after all its fields. Dinero ignores the line from there on."""
    cdef bint is_extended = not is_decimal_digit(scanner.fields[0].start[0])
    if fields_so_far < din_field_count(is_extended):
        return False
    scanner.has_remarks = True
    if is_decimal_digit(at[0]):
        note_caveat(scanner, "a number after a line's last field is taken for a comment, as in Dinero")
    return True


cdef inline uint32_t din_field_count(bint is_extended) noexcept:
    """Returns the number of fields in a din line: a label, an address and, in the extended form, a size."""
    return 3 if is_extended else 2


# What the parsers share. `index` is the position of a field in the current line. Each fail_* function words one
# refusal, which keeps that code out of the inlined functions that run for every line.

cdef int note_caveat(TextScanner scanner, str caveat) except -1:
    if caveat not in scanner.caveats:
        scanner.caveats[caveat] = scanner.line
    return 0


cdef int fail(TextScanner scanner, str cause) except -1:
    """Raises Malformed for the current line."""
    raise Malformed(scanner.line, cause)


cdef int fail_unknown_command(TextScanner scanner, uint32_t index, str known_commands) except -1:
    return fail(scanner, f"unknown command {quoted_field(scanner, index)}; this format has {known_commands}")


cdef str quoted_field(TextScanner scanner, uint32_t index):
    """Returns a field as a message quotes it."""
    cdef Field field = scanner.fields[index]
    return excerpt(field.start[:field.end - field.start].decode(errors="replace"))


cdef inline int expect_fields(TextScanner scanner, uint32_t fewest, uint32_t most, bint allows_commas) except -1:
    """Refuses a line that has too few or too many fields, or the wrong separators between them."""
    if scanner.comma_count and unlikely(not allows_commas or scanner.comma_count != expected_commas(scanner)):
        fail_separators(scanner, allows_commas)
    if unlikely(not fewest <= scanner.field_count <= most):
        fail_field_count(scanner, fewest)
    return 0


cdef inline uint32_t expected_commas(TextScanner scanner) noexcept:
    """Returns how many commas the line should have, if it has any. Lackey's first gap is a space."""
    cdef uint32_t gaps = scanner.field_count - 1
    return gaps - 1 if scanner.parser == parse_lackey else gaps


cdef int fail_separators(TextScanner scanner, bint allows_commas) except -1:
    if allows_commas:
        return fail(scanner, f"the line mixes commas and spaces between its fields, unlike '{scanner.example}'")
    return fail(scanner, f"the line has a comma, and this format has spaces, as in '{scanner.example}'")


cdef int fail_field_count(TextScanner scanner, uint32_t fewest) except -1:
    fault = "is cut short" if scanner.field_count < fewest else "is too long"
    noun = "fields" if scanner.field_count > 1 else "field"
    return fail(scanner, f"the line {fault}: it has {scanner.field_count} {noun}, unlike '{scanner.example}'")


cdef inline uint64_t read_number(
    TextScanner scanner, uint32_t index, uint32_t base, str what
) except? 0xFFFFFFFFFFFFFFFF:
    """Returns a field as a number in a base, or in hexadecimal if it starts with 0x. Messages call it `what`."""
    cdef const uint8_t* at = scanner.fields[index].start
    cdef const uint8_t* end = scanner.fields[index].end
    cdef uint64_t digit
    cdef uint64_t value = 0
    if end - at > 2 and at[0] == b"0" and (at[1] | LOWER_CASE_BIT) == b"x":
        at += 2
        base = HEXADECIMAL
    while at < end:
        digit = CLASS_OF[at[0]]
        if unlikely(digit >= base):
            fail_not_a_number(scanner, index, base, what)
        if unlikely(value >> NO_OVERFLOW_BITS != 0) and value > (UINT64_MAX - digit) // base:
            fail_overflow(scanner, index, what)
        value = value * base + digit
        at += 1
    return value


cdef int fail_not_a_number(TextScanner scanner, uint32_t index, uint32_t base, str what) except -1:
    notation = "hexadecimal" if base == HEXADECIMAL else "decimal"
    return fail(scanner, f"the {what} {quoted_field(scanner, index)} is not a whole {notation} number")


cdef int fail_overflow(TextScanner scanner, uint32_t index, str what) except -1:
    return fail(scanner, f"the {what} {quoted_field(scanner, index)} does not fit in 64 bits")


cdef inline uint8_t only_character(TextScanner scanner, uint32_t index) noexcept:
    """Returns the character of a field that has just one, or 0 for a longer field."""
    cdef Field field = scanner.fields[index]
    return field.start[0] if field.end == field.start + 1 else 0


cdef inline bint field_is(TextScanner scanner, uint32_t index, const char* word) noexcept:
    """Returns whether a field, in either case, is a word that is given in capitals."""
    cdef size_t k
    if <size_t>(scanner.fields[index].end - scanner.fields[index].start) != strlen(word):
        return False
    for k in range(strlen(word)):
        if (scanner.fields[index].start[k] & ~LOWER_CASE_BIT) != word[k]:
            return False
    return True


cdef inline int add_record(TextScanner scanner, uint32_t kind, uint64_t address, uint64_t time) except -1:
    """Adds a record of size 0, with the scanner's current pc."""
    scanner.next_record[0] = Record(address=address, time=time, pc=scanner.pc, size=0, kind=kind)
    scanner.next_record += 1
    return 0


cdef inline int add_sized_record(
    TextScanner scanner, uint32_t kind, uint64_t address, uint64_t time, uint64_t size
) except -1:
    """Adds a record with the scanner's current pc. Refuses a size that cannot be replayed."""
    if unlikely(fault_of(address, size) != NULL):
        fail_size(scanner, address, size)
    scanner.next_record[0] = Record(address=address, time=time, pc=scanner.pc, size=size, kind=kind)
    scanner.next_record += 1
    return 0


cdef int fail_size(TextScanner scanner, uint64_t address, uint64_t size) except -1:
    return fail(scanner, f"the size is {size:,}, and {fault_of(address, size).decode()}")


# The parsers.

cdef inline int parse_gem5(TextScanner scanner, bint lone_extra_is_pc) except -1:
    """Parses a line of gem5's decoder: `[id,] command, address, size, [flags,] tick [, pc]`.

    If a line has only one of the flags and the pc, `lone_extra_is_pc` says which.
    """
    cdef bint has_id = is_decimal_digit(scanner.fields[0].start[0]) and scanner.field_count > 1
    cdef uint32_t command_index = 1 if has_id else 0
    cdef uint32_t fewest_fields = command_index + 4
    expect_fields(scanner, fewest_fields, fewest_fields + 2, allows_commas=True)
    cdef uint32_t extra_fields = scanner.field_count - fewest_fields
    cdef bint has_flags = extra_fields == 2 or (extra_fields == 1 and not lone_extra_is_pc)
    cdef uint32_t tick_index = command_index + 4 if has_flags else command_index + 3
    cdef bint has_pc = tick_index + 1 < scanner.field_count

    cdef bint is_write = field_is(scanner, command_index, "W")
    if not (is_write | field_is(scanner, command_index, "R")):  # Unlike `or`, `|` leaves no branch to mispredict.
        fail_gem5_command(scanner, command_index)
    if has_id:
        read_number(scanner, 0, DECIMAL, "packet id")
    cdef uint64_t flags = read_number(scanner, command_index + 3, DECIMAL, "flags") if has_flags else 0
    cdef uint64_t address = read_number(scanner, command_index + 1, DECIMAL, "address")
    cdef uint64_t size = read_number(scanner, command_index + 2, DECIMAL, "size")
    scanner.pc = read_number(scanner, tick_index + 1, DECIMAL, "pc") if has_pc else 0
    cdef uint64_t tick = read_number(scanner, tick_index, DECIMAL, "tick")

    if unlikely((flags & ~scanner.flags_seen) != 0):
        scanner.flags_seen |= flags
        for caveat in gem5_packet.flag_caveats(flags):
            note_caveat(scanner, caveat)
    if flags & NO_ACCESS:
        return add_record(scanner, Kind.NO_DATA, address, tick)
    cdef uint32_t read_kind = Kind.FETCH if flags & INST_FETCH else Kind.LOAD
    return add_sized_record(scanner, <uint32_t>Kind.STORE if is_write else read_kind, address, tick, size)


cdef int fail_gem5_command(TextScanner scanner, uint32_t index) except -1:
    """Refuses a command other than r and w, with advice if it is the decoder's u."""
    if field_is(scanner, index, "U"):
        cause = "gem5's decoder writes it for every command but ReadReq and WriteReq"
        advice = "replay the binary trace that it decoded"
        fail(scanner, f"unknown command {quoted_field(scanner, index)}: {cause}, so {advice}")
    return fail_unknown_command(scanner, index, "r and w")


cdef int parse_gem5_with_flags(TextScanner scanner) except -1:
    return parse_gem5(scanner, lone_extra_is_pc=False)


cdef int parse_gem5_with_pc(TextScanner scanner) except -1:
    return parse_gem5(scanner, lone_extra_is_pc=True)


cdef int parse_dramsim3(TextScanner scanner) except -1:
    """Parses a line of DRAMsim3 or DRAMSim2: `address command cycle`."""
    expect_fields(scanner, 3, 3, allows_commas=False)
    cdef uint32_t kind = Kind.LOAD
    if field_is(scanner, 1, "WRITE") or field_is(scanner, 1, "P_MEM_WR") or field_is(scanner, 1, "BOFF"):
        kind = Kind.STORE
    elif field_is(scanner, 1, "IFETCH") or field_is(scanner, 1, "P_FETCH"):
        kind = Kind.FETCH
    elif field_is(scanner, 1, "P_LOCK_WR"):
        note_caveat(scanner, "P_LOCK_WR is replayed as a read, as in DRAMSim2")
    elif not (field_is(scanner, 1, "READ") or field_is(scanner, 1, "P_MEM_RD") or field_is(scanner, 1, "P_LOCK_RD")):
        known = "READ, IFETCH, P_MEM_RD, P_FETCH, P_LOCK_RD, P_LOCK_WR, WRITE, P_MEM_WR and BOFF"
        fail_unknown_command(scanner, 1, known)
    cdef uint64_t address = read_number(scanner, 0, HEXADECIMAL, "address")
    cdef uint64_t cycle = read_number(scanner, 2, DECIMAL, "cycle")
    return add_record(scanner, kind, address, cycle)


cdef int parse_ramulator(TextScanner scanner) except -1:
    """Parses a line of Ramulator's memory traces: `address R` or `address W`."""
    expect_fields(scanner, 2, 2, allows_commas=False)
    cdef bint is_write = field_is(scanner, 1, "W")
    if not (is_write or field_is(scanner, 1, "R")):
        fail_unknown_command(scanner, 1, "R and W")
    cdef uint64_t address = read_number(scanner, 0, HEXADECIMAL, "address")
    return add_record(scanner, Kind.STORE if is_write else Kind.LOAD, address, time=0)


cdef int parse_ramulator_cpu(TextScanner scanner) except -1:
    """Parses a line of Ramulator's CPU traces: `bubbles address`, and perhaps a third field.

    Bubbles are instructions without an access. The third field is a write-back's address in a filtered trace, and R
    or W in an unfiltered one. A request's time is the number of instructions before it.
    """
    expect_fields(scanner, 2, 3, allows_commas=False)
    cdef uint64_t bubbles = read_number(scanner, 0, DECIMAL, "count of bubbles")
    if bubbles >= UINT64_MAX - scanner.instructions:
        fail(scanner, "the instructions up to here do not fit in 64 bits")
    cdef uint64_t time = scanner.instructions + bubbles
    scanner.instructions = time + 1
    cdef uint64_t address = read_number(scanner, 1, DECIMAL, "address")
    if scanner.field_count == 2:
        return add_record(scanner, Kind.LOAD, address, time)
    if field_is(scanner, 2, "R") or field_is(scanner, 2, "W"):
        scanner.has_r_or_w = True
        add_record(scanner, Kind.STORE if field_is(scanner, 2, "W") else Kind.LOAD, address, time)
    else:
        scanner.has_write_backs = True
        add_record(scanner, Kind.LOAD, address, time)
        add_record(scanner, Kind.STORE, read_number(scanner, 2, DECIMAL, "write-back address"), time)
    if unlikely(scanner.has_r_or_w and scanner.has_write_backs):
        fail(scanner, "the file mixes the R and W of an unfiltered trace with the write-backs of a filtered one")
    return 0


cdef int parse_ramulator2(TextScanner scanner) except -1:
    """Parses a line of Ramulator 2: `LD address` or `ST address`."""
    expect_fields(scanner, 2, 2, allows_commas=False)
    cdef bint is_write = field_is(scanner, 0, "ST")
    if not (is_write or field_is(scanner, 0, "LD")):
        fail_unknown_command(scanner, 0, "LD and ST")
    cdef uint64_t address = read_number(scanner, 1, DECIMAL, "address")
    return add_record(scanner, Kind.STORE if is_write else Kind.LOAD, address, time=0)


cdef int parse_din(TextScanner scanner) except -1:
    """Parses a line of Dinero: `digit address` for an aligned word or, in the extended form, `letter address size`."""
    cdef uint8_t label = only_character(scanner, 0)
    cdef uint32_t kind = Kind.NO_DATA
    if label in b"0rR":
        kind = Kind.LOAD
    elif label in b"1wW":
        kind = Kind.STORE
    elif label in b"2iI":
        kind = Kind.FETCH
    elif label in b"3mM":
        kind = Kind.LOAD
        scanner.has_rare_labels = True
        note_caveat(scanner, "a miscellaneous access (3 or m) is replayed as an ordinary read")
    elif label in b"45cCvV":
        scanner.has_rare_labels = True
        note_caveat(scanner, "a copy-back (4 or c) or an invalidation (5 or v) is skipped, so caches keep their lines")
    else:
        fail_unknown_command(scanner, 0, "0 to 5, or r, w, i, m, c and v")
    cdef bint is_extended = not is_decimal_digit(label)
    expect_fields(scanner, din_field_count(is_extended), din_field_count(is_extended), allows_commas=False)
    cdef uint64_t address = read_number(scanner, 1, HEXADECIMAL, "address")
    cdef uint64_t size = DIN_WORD_BYTES
    if is_extended:
        size = read_number(scanner, 2, HEXADECIMAL, "size")
    else:
        address -= address % size
    if kind == Kind.NO_DATA:
        return add_record(scanner, kind, address, time=0)
    return add_sized_record(scanner, kind, address, time=0, size=size)


cdef int parse_lackey(TextScanner scanner) except -1:
    """Parses a line of valgrind's lackey: `command address,size`. A data access has the pc of the fetch before it."""
    cdef uint8_t command = only_character(scanner, 0)
    if command not in b"iIlLsSmM":
        return skip_lackey_superblock(scanner)
    expect_fields(scanner, 3, 3, allows_commas=True)
    if scanner.comma_count == 0:
        fail(scanner, f"a comma is missing, as in '{scanner.example}'")
    cdef uint64_t address = read_number(scanner, 1, HEXADECIMAL, "address")
    cdef uint64_t size = read_number(scanner, 2, DECIMAL, "size")
    cdef bint is_store = field_is(scanner, 0, "S")
    if command in b"iI":
        scanner.pc = 0  # A fetch itself has no pc.
        add_sized_record(scanner, Kind.FETCH, address, time=0, size=size)
        scanner.pc = address
    elif command in b"mM":
        add_sized_record(scanner, Kind.MODIFY_LOAD, address, time=0, size=size)
        add_sized_record(scanner, Kind.MODIFY_STORE, address, time=0, size=size)
    else:
        add_sized_record(scanner, Kind.STORE if is_store else Kind.LOAD, address, time=0, size=size)
    return 0


cdef int skip_lackey_superblock(TextScanner scanner) except -1:
    """Checks that a lackey line that is no access is `SB address`, which marks the start of a superblock."""
    if not field_is(scanner, 0, "SB"):
        fail_unknown_command(scanner, 0, "I, L, S, M and SB")
    expect_fields(scanner, 2, 2, allows_commas=False)
    read_number(scanner, 1, HEXADECIMAL, "address")
    return 0
