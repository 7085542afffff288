"""gem5's packet traces: the bytes "gem5", then protobuf messages, each after its length.

The two messages hold little but integers, so this reads and writes the wire format itself: protobuf's Python classes
cost over a microsecond a packet. The tests compare it with them.
"""

import numpy as np

from archsim.formats.memtrace import gem5_packet
from archsim.formats.memtrace.record import RECORD, Malformed

from libc.stdint cimport uint8_t, uint32_t, uint64_t

from archsim.core.bits cimport unlikely
from archsim.core.varint cimport put, varint
from archsim.formats.memtrace.record cimport Kind, Record, fault_of

MAGIC = b"gem5"

cdef enum:
    MAX_MESSAGE = 1048576
    MAX_ENCODED = 48
    READ_REQ = 1
    WRITE_REQ = 4
    COMMANDS = 64  # More than gem5 has.
    NO_REQUEST = 255

cdef enum:  # Field numbers.
    TICK = 1
    COMMAND = 2
    ADDRESS = 3
    SIZE = 4
    FLAGS = 5
    PC = 7

cdef enum:  # The header's field numbers.
    VERSION = 2
    TICK_FREQUENCY = 3
    OF_INSTRUCTIONS = 4  # Only the headers of gem5's instruction traces have an integer here.

cdef uint8_t[COMMANDS] KIND_OF = [
    gem5_packet.REQUESTS[code].kind if code in gem5_packet.REQUESTS else NO_REQUEST for code in range(COMMANDS)
]
cdef uint64_t INST_FETCH = gem5_packet.INST_FETCH
cdef uint64_t NO_ACCESS = gem5_packet.NO_ACCESS


cdef struct Message:
    uint64_t values[8]
    uint32_t present  # A bit for each.


cdef class Gem5Scanner:
    cdef readonly uint64_t offset, ticks_per_second  # The latter is 0 until the header has been read.
    cdef readonly bytes rest  # The start of a message that has not yet come whole.
    cdef readonly dict caveats  # What the replay does not obey, each with its first offset.
    cdef uint64_t commands_seen, flags_seen  # A bit for each.

    def __init__(self):
        self.offset, self.rest = len(MAGIC), b""
        self.caveats = {}

    def scan(self, bytes chunk):
        """The records of the next bytes after the magic."""
        cdef bytes data = self.rest + chunk
        cdef const uint8_t* at = data
        cdef const uint8_t* end = at + len(data)
        cdef const uint8_t* body
        cdef uint64_t length
        cdef Message message
        records = np.empty(len(data) // 9 * 2 + 1, RECORD)  # A packet has at least nine bytes, and a swap is two.
        cdef uint8_t[::1] raw = records.view(np.uint8)
        cdef Record* record = <Record*>&raw[0]
        while True:
            body = varint(at, end, &length)
            if length > MAX_MESSAGE or (body == NULL and end - at >= 10):
                raise Malformed(self.offset, "a message is longer than the limit of 1 MiB, so the file is damaged")
            if body == NULL or length > <uint64_t>(end - body):
                break
            if not decode(body, body + length, &message):
                raise Malformed(self.offset, "this is not a protobuf message")
            if self.ticks_per_second:
                record += self.read_packet(&message, record)
            else:
                self.read_header(&message)
            self.offset += body + length - at
            at = body + length
        self.rest = at[:end - at]
        return records[:record - <Record*>&raw[0]]

    cdef int read_header(self, const Message* message) except -1:
        if not (message.present & 1 << TICK_FREQUENCY and message.values[TICK_FREQUENCY]):
            raise Malformed(self.offset, "the header has no tick frequency")
        if message.present & 1 << OF_INSTRUCTIONS:
            advice = "only packet traces, which a MemTraceProbe records, can be replayed"
            raise Malformed(self.offset, f"this is one of gem5's instruction or elastic dependency traces; {advice}")
        if message.present & 1 << VERSION and message.values[VERSION]:
            self.caveats[f"the header has version {message.values[VERSION]}, and is read as version 0"] = self.offset
        self.ticks_per_second = message.values[TICK_FREQUENCY]
        return 0

    cdef int read_packet(self, const Message* message, Record* record) except -1:
        """Returns the number of records that it has written."""
        cdef uint64_t command = message.values[COMMAND], flags = message.values[FLAGS]
        cdef uint64_t address = message.values[ADDRESS], size = message.values[SIZE]
        if ~message.present & (1 << TICK | 1 << COMMAND | 1 << ADDRESS | 1 << SIZE):
            raise Malformed(self.offset, "the packet lacks its tick, command, address or size")
        if command >= COMMANDS or KIND_OF[command] == NO_REQUEST:
            raise Malformed(self.offset, gem5_packet.why_refused(command))
        if unlikely(1ULL << command & ~self.commands_seen != 0 or flags & ~self.flags_seen != 0):
            self.note_caveats(command, flags)
        cdef uint32_t kind = KIND_OF[command]
        if flags & NO_ACCESS:
            kind = Kind.NO_DATA
        elif flags & INST_FETCH and kind == Kind.LOAD:
            kind = Kind.FETCH
        if kind != Kind.NO_DATA and fault_of(address, size) != NULL:
            raise Malformed(self.offset, f"the size is {size:,}, and {fault_of(address, size).decode()}")
        record[0] = Record(address, message.values[TICK], message.values[PC], size, kind)
        if kind != Kind.MODIFY_LOAD:
            return 1
        record[1] = record[0]
        record[1].kind = Kind.MODIFY_STORE
        return 2

    cdef int note_caveats(self, uint64_t command, uint64_t flags) except -1:
        self.commands_seen |= 1ULL << command
        self.flags_seen |= flags
        request = gem5_packet.REQUESTS[command]
        if request.caveat:
            self.caveats.setdefault(f"command {command} ({request.name}) {request.caveat}", self.offset)
        for caveat in gem5_packet.flag_caveats(flags):
            self.caveats.setdefault(caveat, self.offset)
        return 0


cdef inline bint decode(const uint8_t* at, const uint8_t* end, Message* message) noexcept:
    """Keeps the integer fields below 8, and skips the others."""
    cdef uint64_t key, value
    message.present = message.values[PC] = message.values[FLAGS] = 0
    while at < end:
        at = varint(at, end, &key)
        if at == NULL or key < 8 or key & 7 not in (0, 1, 2, 5):
            return False
        value = 8 if key & 7 == 1 else 4
        if key & 7 in (0, 2):
            at = varint(at, end, &value)
        if at == NULL or (key & 7 and value > <uint64_t>(end - at)):
            return False
        if key & 7:
            at += value
        elif key < 64:
            message.values[key >> 3] = value
            message.present |= 1 << (key >> 3)
    return True


def header(bytes source, uint64_t ticks_per_second):
    """The start of a file."""
    cdef uint8_t[16] scratch
    body = b"\x0a" + scratch[:put(scratch, len(source)) - scratch] + source + b"\x10\x00"
    body += scratch[:put_field(scratch, TICK_FREQUENCY, ticks_per_second) - scratch]
    return MAGIC + scratch[:put(scratch, len(body)) - scratch] + body


def packets(records):
    """Each record as a ReadReq or a WriteReq, which are what gem5's traffic generator replays."""
    cdef const uint8_t[::1] raw = np.ascontiguousarray(records).view(np.uint8)
    cdef uint8_t[::1] out = np.empty(len(records) * MAX_ENCODED + 1, np.uint8)
    cdef uint8_t* at = &out[0]
    cdef uint8_t* end
    cdef const Record* record
    cdef size_t n
    for n in range(<size_t>len(records)):
        record = <Record*>&raw[0] + n
        end = put_field(at + 1, TICK, record.time)
        end = put_field(end, COMMAND, WRITE_REQ if record.kind & 1 else READ_REQ)
        end = put_field(put_field(end, ADDRESS, record.address), SIZE, record.size)
        end = put_field(end, FLAGS, INST_FETCH) if record.kind == Kind.FETCH else end
        end = put_field(end, PC, record.pc) if record.pc else end
        at[0] = end - at - 1
        at = end
    return (&out[0])[:at - &out[0]]


cdef inline uint8_t* put_field(uint8_t* at, uint32_t field, uint64_t value) noexcept:
    return put(put(at, field << 3), value)
