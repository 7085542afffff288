"""Scans the text formats. They share the splitting of a line into fields, and each has a function that reads those."""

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

cdef enum:  # Classes of character. Below these, it is the value of a digit.
    LETTER = 16
    SPACE
    QUOTE
    COMMA
    COMMENT
    NEWLINE

cdef uint8_t[256] CLASS = [
    int(c, 16) if c in "0123456789abcdefABCDEF" else
    SPACE if c in " \t\f\v\x1a" else {'"': QUOTE, ",": COMMA, ";": COMMA, "#": COMMENT, "\n": NEWLINE}.get(c, LETTER)
    for c in map(chr, range(256))
]

SPREADSHEET_ERROR = re.compile(rb"#(N/A|NAME\?|(VALUE|REF|DIV/0|NUM|NULL)!)")
cdef uint64_t INST_FETCH = gem5_packet.INST_FETCH
cdef uint64_t NO_ACCESS = gem5_packet.NO_ACCESS


cdef struct Field:
    const uint8_t* start
    const uint8_t* end


ctypedef int (*Dialect)(TextScanner) except -1


cdef class TextScanner:
    """Keeps its place from one call of `scan` to the next."""

    cdef readonly uint64_t line
    cdef readonly dict caveats  # What the replay does not obey, each with its first line.
    cdef readonly bint has_remarks      # A din line had text after its fields.
    cdef readonly bint has_rare_labels  # A din line had a label other than a read's, a write's or a fetch's.
    cdef Dialect dialect
    cdef str example
    cdef Field fields[MAX_FIELDS]
    cdef uint32_t count, commas  # Fields, and commas between them.
    cdef Record* record
    cdef uint64_t instructions, pc
    cdef uint64_t flags_seen             # gem5's.
    cdef bint has_write_backs, has_letters  # They mark Ramulator's filtered and unfiltered traces.

    def __init__(self, str name, str example):
        self.example = example
        self.caveats = {}
        self.dialect = (
            gem5_with_flags if name in ("gem5-ascii", "gem5-ascii:flags")
            else gem5_with_pc if name == "gem5-ascii:pc"
            else dramsim3 if name == "dramsim3"
            else ramulator if name == "ramulator"
            else ramulator_cpu if name == "ramulator-cpu"
            else ramulator2 if name == "ramulator2"
            else din if name == "din"
            else lackey
        )

    @staticmethod
    def has_fields(bytes lines):
        """Whether there is more than blank lines and comments."""
        return any(line.partition(b"#")[0].strip(b' \t\f\v"\x1a,;') for line in lines.split(b"\n"))

    def scan(self, bytes lines):
        """The records of whole lines. Where the format has no sizes, they are 0."""
        cdef const uint8_t* at = lines
        cdef const uint8_t* end = at + len(lines)
        records = np.empty(2 * lines.count(b"\n") + 1, RECORD)
        cdef uint8_t[::1] raw = records.view(np.uint8)
        self.record = <Record*>&raw[0]
        while at < end:
            self.line += 1
            if unlikely(at[0] == b"=" or at[0] == b"-") and at[1] == at[0] and self.dialect == lackey:
                at = <uint8_t*>memchr(at, b"\n", end - at) + 1  # One of valgrind's own lines.
                continue
            at = split(self, at, end)
            if self.count:
                self.dialect(self)
        return records[:self.record - <Record*>&raw[0]]


cdef inline const uint8_t* split(TextScanner self, const uint8_t* at, const uint8_t* end) except NULL:
    """Returns the start of the next line."""
    cdef uint32_t kind, count = 0, commas = 0, gap = 0, quoted = 0
    while True:
        kind = CLASS[at[0]]
        if kind <= LETTER:
            if count >= 2 and unlikely(self.dialect == din) and not gap and starts_remark(self, count, at):
                self.count, self.commas = count, commas
                return <uint8_t*>memchr(at, b"\n", end - at) + 1
            if unlikely(count == MAX_FIELDS or gap > (count != 0)):
                fail(self, "a field is empty" if count < MAX_FIELDS else f"the line has more than {MAX_FIELDS} fields")
            self.fields[count].start = at
            while CLASS[at[0]] <= LETTER:
                at += 1
            self.fields[count].end = at
            count, commas, gap = count + 1, commas + gap, 0
        elif kind <= COMMA:
            quoted ^= kind == QUOTE
            if unlikely(quoted and kind == COMMA):
                fail(self, "a field in quotes holds a comma; write numbers without separators")
            gap += kind == COMMA
            at += 1
        else:
            self.count, self.commas = count, commas
            return at + 1 if kind == NEWLINE else skip_comment(self, at, end)


cdef const uint8_t* skip_comment(TextScanner self, const uint8_t* at, const uint8_t* end) except NULL:
    """Returns the start of the next line."""
    cdef const uint8_t* newline = <uint8_t*>memchr(at, b"\n", end - at)
    if c"A" <= at[1] <= c"Z" and (error := SPREADSHEET_ERROR.match(at[:newline - at])):
        fail(self, f"a field is the spreadsheet error {error[0].decode()}")
    return newline + 1


cdef bint starts_remark(TextScanner self, uint32_t count, const uint8_t* at) except -1:
    """Dinero ignores the rest of a line after its address or, in the extended form, after its size."""
    cdef bint extended = CLASS[self.fields[0].start[0]] >= 10
    if count < 2 + <uint32_t>extended:
        return False
    self.has_remarks = True
    if CLASS[at[0]] < 10:
        note(self, "a number after a line's last field is taken for a comment, as in Dinero")
    return True


cdef int note(TextScanner self, str caveat) except -1:
    if caveat not in self.caveats:
        self.caveats[caveat] = self.line
    return 0


cdef int fail(TextScanner self, str cause) except -1:
    raise Malformed(self.line, cause)


cdef str shown(TextScanner self, uint32_t n):
    return excerpt(self.fields[n].start[:self.fields[n].end - self.fields[n].start].decode(errors="replace"))


cdef inline int expect(TextScanner self, uint32_t fewest, uint32_t most, bint commas) except -1:
    if unlikely(self.commas and not commas):
        fail(self, f"the line has a comma, and this format has spaces, as in '{self.example}'")
    if unlikely(self.commas and self.commas != self.count - 1 - (self.dialect == lackey)):
        fail(self, f"the line mixes commas and spaces between its fields, unlike '{self.example}'")
    if unlikely(not fewest <= self.count <= most):
        state = "is cut short" if self.count < fewest else "is too long"
        fail(self, f"the line {state}: it has {self.count} field{'s' * (self.count > 1)}, unlike '{self.example}'")
    return 0


cdef inline uint64_t number(TextScanner self, uint32_t n, uint32_t base, str what) except? 0xFFFFFFFFFFFFFFFF:
    """A 0x in front makes it hexadecimal in either base."""
    cdef const uint8_t* at = self.fields[n].start
    cdef const uint8_t* end = self.fields[n].end
    cdef uint64_t digit, value = 0
    if end - at > 2 and at[0] == b"0" and at[1] | 0x20 == b"x":
        at, base = at + 2, 16
    while at < end:
        digit = CLASS[at[0]]
        if unlikely(digit >= base):
            fail(self, f"the {what} {shown(self, n)} is not a whole {'hexa' * (base == 16)}decimal number")
        if unlikely(value >> 59 != 0) and value > (UINT64_MAX - digit) // base:
            fail(self, f"the {what} {shown(self, n)} does not fit in 64 bits")
        value = value * base + digit
        at += 1
    return value


cdef inline bint says(TextScanner self, uint32_t n, const char* word) noexcept:
    """`word` is in capitals, and the field in either case."""
    cdef size_t k
    if <size_t>(self.fields[n].end - self.fields[n].start) != strlen(word):
        return False
    for k in range(strlen(word)):
        if self.fields[n].start[k] & 0xDF != word[k]:
            return False
    return True


cdef int unknown(TextScanner self, uint32_t n, str known) except -1:
    return fail(self, f"unknown command {shown(self, n)}; this format has {known}")


cdef inline int add(TextScanner self, uint32_t kind, uint64_t address, uint64_t time) except -1:
    self.record[0] = Record(address, time, self.pc, 0, kind)
    self.record += 1
    return 0


cdef inline int add_sized(TextScanner self, uint32_t kind, uint64_t address, uint64_t time, uint64_t size) except -1:
    if unlikely(fault_of(address, size) != NULL):
        fail(self, f"the size is {size:,}, and {fault_of(address, size).decode()}")
    add(self, kind, address, time)
    (self.record - 1).size = size
    return 0


# The dialects.

cdef inline int gem5_ascii(TextScanner self, bint lone_is_pc) except -1:
    """[id,] command, address, size, [flags,] tick [, pc]."""
    cdef uint32_t first = CLASS[self.fields[0].start[0]] < 10 and self.count > 1
    expect(self, first + 4, first + 6, True)
    cdef bint writes = says(self, first, "W")
    cdef uint32_t extra = self.count - first - 4, tick = first + 3 + (extra == 2 or (extra == 1 and not lone_is_pc))
    if not (writes | says(self, first, "R")):
        if says(self, first, "U"):
            cause = "gem5's decoder writes it for every command but ReadReq and WriteReq"
            fail(self, f"unknown command {shown(self, first)}: {cause}, so replay the binary trace that it decoded")
        unknown(self, first, "r and w")
    if first:
        number(self, 0, 10, "packet id")
    cdef uint64_t flags = number(self, first + 3, 10, "flags") if tick > first + 3 else 0
    cdef uint64_t address = number(self, first + 1, 10, "address"), size = number(self, first + 2, 10, "size")
    self.pc = number(self, tick + 1, 10, "pc") if tick + 1 < self.count else 0
    cdef uint64_t time = number(self, tick, 10, "tick")
    if unlikely(flags & ~self.flags_seen != 0):
        self.flags_seen |= flags
        for caveat in gem5_packet.flag_caveats(flags):
            note(self, caveat)
    if flags & NO_ACCESS:
        return add(self, Kind.NO_DATA, address, time)
    cdef uint32_t kind = Kind.STORE if writes else Kind.FETCH if flags & INST_FETCH else Kind.LOAD
    return add_sized(self, kind, address, time, size)


cdef int gem5_with_flags(TextScanner self) except -1:
    return gem5_ascii(self, False)


cdef int gem5_with_pc(TextScanner self) except -1:
    return gem5_ascii(self, True)


cdef int dramsim3(TextScanner self) except -1:
    expect(self, 3, 3, False)
    cdef uint32_t kind = Kind.LOAD
    if says(self, 1, "WRITE") or says(self, 1, "P_MEM_WR") or says(self, 1, "BOFF"):
        kind = Kind.STORE
    elif says(self, 1, "IFETCH") or says(self, 1, "P_FETCH"):
        kind = Kind.FETCH
    elif says(self, 1, "P_LOCK_WR"):
        note(self, "P_LOCK_WR is replayed as a read, as in DRAMSim2")
    elif not (says(self, 1, "READ") or says(self, 1, "P_MEM_RD") or says(self, 1, "P_LOCK_RD")):
        unknown(self, 1, "READ, IFETCH, P_MEM_RD, P_FETCH, P_LOCK_RD, P_LOCK_WR, WRITE, P_MEM_WR and BOFF")
    return add(self, kind, number(self, 0, 16, "address"), number(self, 2, 10, "cycle"))


cdef int ramulator(TextScanner self) except -1:
    expect(self, 2, 2, False)
    if not (says(self, 1, "R") or says(self, 1, "W")):
        unknown(self, 1, "R and W")
    return add(self, says(self, 1, "W"), number(self, 0, 16, "address"), 0)


cdef int ramulator_cpu(TextScanner self) except -1:
    """Bubbles, an address, and then a write-back's address if the trace is filtered, or R or W if it is not.

    A request's time is the number of instructions before it.
    """
    expect(self, 2, 3, False)
    cdef uint64_t bubbles = number(self, 0, 10, "count of bubbles")
    if bubbles >= UINT64_MAX - self.instructions:
        fail(self, "the instructions up to here do not fit in 64 bits")
    self.instructions += bubbles + 1
    cdef uint64_t address = number(self, 1, 10, "address"), time = self.instructions - 1
    if self.count == 2:
        return add(self, Kind.LOAD, address, time)
    if says(self, 2, "R") or says(self, 2, "W"):
        self.has_letters = True
        add(self, Kind.STORE if says(self, 2, "W") else Kind.LOAD, address, time)
    else:
        self.has_write_backs = True
        add(self, Kind.LOAD, address, time)
        add(self, Kind.STORE, number(self, 2, 10, "write-back address"), time)
    if unlikely(self.has_letters and self.has_write_backs):
        fail(self, "the file mixes the R and W of an unfiltered trace with the write-backs of a filtered one")
    return 0


cdef int ramulator2(TextScanner self) except -1:
    expect(self, 2, 2, False)
    if not (says(self, 0, "LD") or says(self, 0, "ST")):
        unknown(self, 0, "LD and ST")
    return add(self, says(self, 0, "ST"), number(self, 1, 10, "address"), 0)


cdef int din(TextScanner self) except -1:
    """A label from 0 to 5 and the address of a word or, in the extended form, a letter, an address and a size."""
    cdef uint8_t label = self.fields[0].start[0] if self.fields[0].end == self.fields[0].start + 1 else 0
    cdef uint32_t kind = Kind.NO_DATA
    if label in b"0rR":
        kind = Kind.LOAD
    elif label in b"1wW":
        kind = Kind.STORE
    elif label in b"2iI":
        kind = Kind.FETCH
    elif label in b"3mM":
        kind = Kind.LOAD
        self.has_rare_labels = True
        note(self, "a miscellaneous access (3 or m) is replayed as an ordinary read")
    elif label in b"45cCvV":
        self.has_rare_labels = True
        note(self, "a copy-back (4 or c) or an invalidation (5 or v) is skipped, so caches keep their lines")
    else:
        unknown(self, 0, "0 to 5, or r, w, i, m, c and v")
    cdef bint extended = label > c"9"
    expect(self, 2 + extended, 2 + extended, False)
    cdef uint64_t address = number(self, 1, 16, "address"), size = 4
    if extended:
        size = number(self, 2, 16, "size")
    else:
        address -= address % size
    return add(self, kind, address, 0) if kind == Kind.NO_DATA else add_sized(self, kind, address, 0, size)


cdef int lackey(TextScanner self) except -1:
    """A data access has the pc of the fetch before it."""
    if not (says(self, 0, "I") or says(self, 0, "L") or says(self, 0, "S") or says(self, 0, "M")):
        if not says(self, 0, "SB"):
            unknown(self, 0, "I, L, S, M and SB")
        expect(self, 2, 2, False)
        number(self, 1, 16, "address")
        return 0  # The start of a superblock, which is no access.
    expect(self, 3, 3, True)
    if not self.commas:
        fail(self, f"a comma is missing, as in '{self.example}'")
    cdef uint64_t address = number(self, 1, 16, "address"), size = number(self, 2, 10, "size")
    if says(self, 0, "I"):
        self.pc = 0
        add_sized(self, Kind.FETCH, address, 0, size)
        self.pc = address
    elif says(self, 0, "M"):
        add_sized(self, Kind.MODIFY_LOAD, address, 0, size)
        add_sized(self, Kind.MODIFY_STORE, address, 0, size)
    else:
        add_sized(self, says(self, 0, "S"), address, 0, size)
    return 0
