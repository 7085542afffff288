"""Reads and writes gem5's packet traces: the bytes "gem5", then protobuf messages, each after its length.

The first message is a header, and every other is a packet. Both hold little but integers, so this reads and writes the
wire format itself: protobuf's Python classes cost over a microsecond per packet. The tests compare it with them.
"""

import numpy as np

from archsim.formats.memtrace import gem5_packet
from archsim.formats.memtrace.record import RECORD, Malformed

from libc.stdint cimport uint8_t, uint32_t, uint64_t

from archsim.core.bits cimport unlikely
from archsim.core.varint cimport put, varint
from archsim.formats.memtrace.record cimport Kind, Record, fault_of

MAGIC = b"gem5"

cdef enum:  # Sizes in bytes.
    MAX_MESSAGE_BYTES = 1048576
    MAX_VARINT_BYTES = 10
    MIN_PACKET_BYTES = 9           # Its length, and four fields of two bytes.
    MAX_WRITTEN_PACKET_BYTES = 48

cdef enum:  # Commands.
    READ_REQ = 1
    WRITE_REQ = 4
    COMMAND_LIMIT = 64  # Above every command that gem5 has.
    NOT_A_REQUEST = 255

cdef enum:  # Protobuf's wire types. A field's key is its number, followed by three bits of wire type.
    VARINT = 0
    FIXED64 = 1
    DELIMITED = 2
    FIXED32 = 5
    WIRE_TYPE_BITS = 3
    WIRE_TYPE_MASK = 7

cdef enum:  # The numbers of a packet's fields.
    TICK = 1
    COMMAND = 2
    ADDRESS = 3
    SIZE = 4
    FLAGS = 5
    PC = 7
    FIELD_LIMIT = 8  # Above the number of every field that is read.

cdef enum:  # The numbers of the header's fields.
    SOURCE = 1
    VERSION = 2
    TICK_FREQUENCY = 3
    INSTRUCTION_TRACE_FIELD = 4  # Only the headers of gem5's instruction traces have an integer here.

cdef uint8_t[COMMAND_LIMIT] KIND_OF_COMMAND = [
    gem5_packet.REQUESTS[command].kind if command in gem5_packet.REQUESTS else NOT_A_REQUEST
    for command in range(COMMAND_LIMIT)
]
cdef uint64_t INST_FETCH = gem5_packet.INST_FETCH
cdef uint64_t NO_ACCESS = gem5_packet.NO_ACCESS


# The integer fields of a header or a packet.
cdef struct Message:
    uint64_t values[FIELD_LIMIT]  # By the field's number.
    uint32_t present              # Bit n is set if the message has field n.


cdef class Gem5Scanner:
    """Turns the chunks of a gem5 packet trace, after its MAGIC, into records."""

    cdef readonly uint64_t offset            # In the file, of the first message that has not been scanned.
    cdef readonly uint64_t ticks_per_second  # 0 until the header has been read.
    cdef readonly bytes rest                 # The start of a message that has not yet come whole.
    cdef readonly dict caveats               # What the replay does not obey, each with its first offset.
    cdef uint64_t commands_seen              # One bit per command.
    cdef uint64_t flags_seen

    def __init__(self):
        self.offset = len(MAGIC)
        self.rest = b""
        self.caveats = {}

    def scan(self, bytes chunk):
        """Returns the records of the packets that end in the file's next bytes. Raises Malformed for a bad one."""
        cdef bytes data = self.rest + chunk
        cdef const uint8_t* at = data
        cdef const uint8_t* end = at + len(data)
        cdef const uint8_t* body
        cdef uint64_t length
        cdef Message message
        records = np.empty(len(data) // MIN_PACKET_BYTES * 2 + 1, RECORD)  # A swap becomes two records.
        cdef uint8_t[::1] raw = records.view(np.uint8)
        cdef Record* first_record = <Record*>&raw[0]
        cdef Record* next_record = first_record
        while True:
            body = varint(at, end, &length)
            if length > MAX_MESSAGE_BYTES or (body == NULL and end - at >= MAX_VARINT_BYTES):
                raise Malformed(self.offset, "a message is longer than the limit of 1 MiB, so the file is damaged")
            if body == NULL or length > <uint64_t>(end - body):
                break  # The rest of the message is in the next chunk.
            if not decode_message(body, body + length, &message):
                raise Malformed(self.offset, "this is not a protobuf message")
            if self.ticks_per_second:
                next_record += self.read_packet(&message, next_record)
            else:
                self.read_header(&message)
            self.offset += body + length - at
            at = body + length
        self.rest = at[:end - at]
        return records[:next_record - first_record]

    cdef int read_header(self, const Message* header) except -1:
        """Takes the tick frequency from the header, and refuses a trace that is not of packets."""
        if not has_field(header, TICK_FREQUENCY) or header.values[TICK_FREQUENCY] == 0:
            raise Malformed(self.offset, "the header has no tick frequency")
        if has_field(header, INSTRUCTION_TRACE_FIELD):
            advice = "only packet traces, which a MemTraceProbe records, can be replayed"
            raise Malformed(self.offset, f"this is one of gem5's instruction or elastic dependency traces; {advice}")
        if has_field(header, VERSION) and header.values[VERSION] != 0:
            self.caveats[f"the header has version {header.values[VERSION]}, and is read as version 0"] = self.offset
        self.ticks_per_second = header.values[TICK_FREQUENCY]
        return 0

    cdef int read_packet(self, const Message* packet, Record* records) except -1:
        """Writes a packet's records, and returns their number: two for a swap, and otherwise one."""
        cdef uint32_t required = (1 << TICK) | (1 << COMMAND) | (1 << ADDRESS) | (1 << SIZE)
        if (packet.present & required) != required:
            raise Malformed(self.offset, "the packet lacks its tick, command, address or size")
        cdef uint64_t command = packet.values[COMMAND]
        cdef uint64_t flags = packet.values[FLAGS]
        cdef uint64_t address = packet.values[ADDRESS]
        cdef uint64_t size = packet.values[SIZE]
        if command >= COMMAND_LIMIT or KIND_OF_COMMAND[command] == NOT_A_REQUEST:
            raise Malformed(self.offset, gem5_packet.why_refused(command))
        cdef bint is_new_command = ((1ULL << command) & ~self.commands_seen) != 0
        cdef bint has_new_flag = (flags & ~self.flags_seen) != 0
        if unlikely(is_new_command or has_new_flag):
            self.note_caveats(command, flags)

        cdef uint32_t kind = KIND_OF_COMMAND[command]
        if flags & NO_ACCESS:
            kind = Kind.NO_DATA
        elif flags & INST_FETCH and kind == Kind.LOAD:
            kind = Kind.FETCH
        if kind != Kind.NO_DATA and fault_of(address, size) != NULL:
            raise Malformed(self.offset, f"the size is {size:,}, and {fault_of(address, size).decode()}")
        records[0] = Record(address=address, time=packet.values[TICK], pc=packet.values[PC], size=size, kind=kind)
        if kind != Kind.MODIFY_LOAD:
            return 1
        records[1] = records[0]
        records[1].kind = Kind.MODIFY_STORE
        return 2

    cdef int note_caveats(self, uint64_t command, uint64_t flags) except -1:
        """Adds the caveats of a packet's command and flags, and marks those as seen."""
        self.commands_seen |= 1ULL << command
        self.flags_seen |= flags
        request = gem5_packet.REQUESTS[command]
        if request.caveat:
            self.caveats.setdefault(f"command {command} ({request.name}) {request.caveat}", self.offset)
        for caveat in gem5_packet.flag_caveats(flags):
            self.caveats.setdefault(caveat, self.offset)
        return 0


cdef inline bint has_field(const Message* message, uint32_t number) noexcept:
    return (message.present & (1 << number)) != 0


cdef inline bint decode_message(const uint8_t* at, const uint8_t* end, Message* message) noexcept:
    """Stores a message's varint fields below FIELD_LIMIT, and skips the others. Returns False if it is damaged."""
    cdef uint64_t key, number, wire_type, value, skipped_bytes
    message.present = 0
    message.values[PC] = 0  # These two fields are optional.
    message.values[FLAGS] = 0
    while at < end:
        at = varint(at, end, &key)
        number = key >> WIRE_TYPE_BITS
        wire_type = key & WIRE_TYPE_MASK
        if at == NULL or number == 0:
            return False
        if wire_type == VARINT:
            at = varint(at, end, &value)
            if at == NULL:
                return False
            if number < FIELD_LIMIT:
                message.values[number] = value
                message.present |= 1 << number
            continue
        if wire_type == DELIMITED:
            at = varint(at, end, &skipped_bytes)
        elif wire_type == FIXED64:
            skipped_bytes = 8
        elif wire_type == FIXED32:
            skipped_bytes = 4
        else:
            return False
        if at == NULL or skipped_bytes > <uint64_t>(end - at):
            return False
        at += skipped_bytes
    return True


def encode_header(bytes source, uint64_t ticks_per_second):
    """Returns the start of a file: MAGIC, and a header that names the trace's source and its tick frequency."""
    body = varint_bytes(key_of(SOURCE, DELIMITED)) + varint_bytes(len(source)) + source
    body += varint_bytes(key_of(VERSION, VARINT)) + varint_bytes(0)
    body += varint_bytes(key_of(TICK_FREQUENCY, VARINT)) + varint_bytes(ticks_per_second)
    return MAGIC + varint_bytes(len(body)) + body


def encode_packets(records):
    """Returns a ReadReq or a WriteReq for each record, since those are what gem5's traffic generator replays."""
    cdef const uint8_t[::1] raw = np.ascontiguousarray(records).view(np.uint8)
    cdef uint8_t[::1] output = np.empty(len(records) * MAX_WRITTEN_PACKET_BYTES + 1, np.uint8)
    cdef uint8_t* at = &output[0]
    cdef size_t n
    for n in range(<size_t>len(records)):
        at = put_packet(at, <Record*>&raw[0] + n)
    return (&output[0])[:at - &output[0]]


cdef inline uint8_t* put_packet(uint8_t* start, const Record* record) noexcept:
    """Writes a record as a packet with its length in front, and returns the packet's end."""
    cdef uint8_t* body = start + 1  # A packet is short enough for its length to take one byte.
    cdef bint is_write = record.kind & 1
    cdef uint8_t* at = put_field(body, TICK, record.time)
    at = put_field(at, COMMAND, WRITE_REQ if is_write else READ_REQ)
    at = put_field(at, ADDRESS, record.address)
    at = put_field(at, SIZE, record.size)
    if record.kind == Kind.FETCH:
        at = put_field(at, FLAGS, INST_FETCH)
    if record.pc:
        at = put_field(at, PC, record.pc)
    start[0] = at - body
    return at


cdef inline uint8_t* put_field(uint8_t* at, uint32_t number, uint64_t value) noexcept:
    """Writes a varint field, and returns its end."""
    at = put(at, key_of(number, VARINT))
    return put(at, value)


cdef inline uint32_t key_of(uint32_t number, uint32_t wire_type) noexcept:
    return (number << WIRE_TYPE_BITS) | wire_type


cdef bytes varint_bytes(uint64_t value):
    """Returns an integer encoded as a varint."""
    cdef uint8_t[MAX_VARINT_BYTES] buffer
    cdef uint8_t* end = put(buffer, value)
    return buffer[:end - &buffer[0]]
