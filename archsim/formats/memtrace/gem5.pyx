"""gem5's packet traces: the bytes "gem5", then protobuf messages, each after its length.

The two messages hold little but integers, so this reads and writes the wire format itself: protobuf's Python classes
cost over a microsecond a packet. The tests compare it with them.
"""

import numpy as np

from archsim.formats.memtrace.record import RECORD, Malformed

from libc.stdint cimport uint8_t, uint32_t, uint64_t

from archsim.core.varint cimport put, varint
from archsim.formats.memtrace.record cimport Kind, Record, fault_of

MAGIC = b"gem5"

cdef enum:
    MAX_MESSAGE = 1048576
    MAX_ENCODED = 48
    READ_REQ = 1
    WRITE_REQ = 4

cdef enum:  # Field numbers.
    TICK = 1
    COMMAND = 2
    ADDRESS = 3
    SIZE = 4
    PC = 7
    TICK_FREQUENCY = 3  # The header's.


cdef struct Message:
    uint64_t values[8]
    uint32_t present  # A bit for each.


cdef class Gem5Scanner:
    cdef readonly uint64_t offset, ticks_per_second  # The latter is 0 until the header has been read.
    cdef readonly bytes rest  # The start of a message that has not yet come whole.

    def __init__(self):
        self.offset, self.rest = len(MAGIC), b""

    def scan(self, bytes chunk):
        """The records of the next bytes after the magic."""
        cdef bytes data = self.rest + chunk
        cdef const uint8_t* at = data
        cdef const uint8_t* end = at + len(data)
        cdef const uint8_t* body
        cdef uint64_t length
        cdef Message message
        records = np.empty(len(data) // 9 + 1, RECORD)  # A packet has at least nine bytes.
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
                self.read_packet(&message, record)
                record += 1
            elif message.values[TICK_FREQUENCY]:
                self.ticks_per_second = message.values[TICK_FREQUENCY]
            else:
                raise Malformed(self.offset, "the header has no tick frequency")
            self.offset += body + length - at
            at = body + length
        self.rest = at[:end - at]
        return records[:record - <Record*>&raw[0]]

    cdef int read_packet(self, const Message* message, Record* record) except -1:
        cdef uint64_t command = message.values[COMMAND], address = message.values[ADDRESS], size = message.values[SIZE]
        cdef uint32_t kind = Kind.NO_DATA
        if ~message.present & (1 << TICK | 1 << COMMAND | 1 << ADDRESS | 1 << SIZE):
            raise Malformed(self.offset, "the packet lacks its tick, command, address or size")
        if command in (1, 11, 13, 22, 24, 25):
            kind = Kind.LOAD
        elif command in (4, 7, 9, 16):
            kind = Kind.STORE
        elif command not in (8, 10, 17):
            raise Malformed(self.offset, f"unknown command {command}: it is not a read or a write of gem5 v24")
        if kind != Kind.NO_DATA and fault_of(address, size) != NULL:
            raise Malformed(self.offset, f"the size is {size:,}, and {fault_of(address, size).decode()}")
        record[0] = Record(address, message.values[TICK], message.values[PC], size, kind)
        return 0


cdef inline bint decode(const uint8_t* at, const uint8_t* end, Message* message) noexcept:
    """Keeps the integer fields below 8, and skips the others."""
    cdef uint64_t key, value
    message.present = message.values[PC] = message.values[TICK_FREQUENCY] = 0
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
        end = put_field(end, PC, record.pc) if record.pc else end
        at[0] = end - at - 1
        at = end
    return (&out[0])[:at - &out[0]]


cdef inline uint8_t* put_field(uint8_t* at, uint32_t field, uint64_t value) noexcept:
    return put(put(at, field << 3), value)
