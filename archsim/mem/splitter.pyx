"""Cuts requests into blocks. splitter.pxd is the interface."""

from archsim.core.bits cimport unlikely
from archsim.core.component cimport now, retry
from archsim.core.events cimport EventQueue
from archsim.core.table cimport probe, struct_dtype, take

REQUEST = struct_dtype((<Request*>probe())[0], sizeof(Request))
INTAKE = struct_dtype((<Intake*>probe())[0], sizeof(Intake))
REFUSALS = struct_dtype((<Refusals*>probe())[0], sizeof(Refusals))


cdef class Splitter(Component):
    """The base of a responder that works in aligned blocks."""

    def __init__(self, EventQueue queue, uint64_t block_bytes):
        Component.__init__(self, queue)
        self.block_bytes = block_bytes
        self.requests = self.add_pool("requests", REQUEST)
        self.intake = <Intake*>self.add_state("intake", INTAKE, 1)
        self.refusals = <Refusals*>self.add_counters(REFUSALS, 1)

    cdef int recv_request(self, uint32_t port, const Packet* packet) except -1 nogil:
        if unlikely(self.intake.held != 0):
            return self.refuse()
        cdef uint32_t row = take(self.requests)
        cdef Request* whole = request_at(self, row)
        cdef uint64_t size = first_piece_bytes(self, packet.address, packet.size)
        cdef uint64_t rest = packet.size - size
        whole.pieces = 2 if rest else 1  # The first piece, and the part that is not yet cut.
        whole.done = 0
        whole.packet = packet[0]
        if unlikely(not self.take_piece(row, packet.address, size)):
            give(self.requests, row)
            return self.refuse()
        if unlikely(rest != 0):
            self.intake[0] = Intake(
                address=packet.address + size, size=rest, held=row, owes_retry=self.intake.owes_retry
            )
            cut_held(self)
        return True

    cdef int take_piece(self, uint32_t row, uint64_t address, uint64_t size) except -1 nogil:
        with gil:
            raise NotImplementedError

    cdef int refuse(self) noexcept nogil:
        self.intake.owes_retry = True
        self.refusals.numRetries += 1
        return False

    cdef int resume(self) except -1 nogil:
        if unlikely(self.intake.held != 0):
            cut_held(self)
        if unlikely(self.intake.owes_retry != 0) and not self.intake.held:
            self.intake.owes_retry = False
            retry(self, 0)
        return 0


cdef inline uint64_t first_piece_bytes(Splitter self, uint64_t address, uint64_t size) noexcept nogil:
    """Returns how many of the bytes from `address` on lie in the first block."""
    return min(size, self.block_bytes - (address & (self.block_bytes - 1)))


cdef int cut_held(Splitter self) except -1 nogil:
    """Passes pieces of the held request to the subclass, until the request has gone in or there is no room."""
    cdef Intake* intake = self.intake
    cdef uint32_t row = intake.held
    cdef uint64_t size
    while intake.size:
        size = first_piece_bytes(self, intake.address, intake.size)
        request_at(self, row).pieces += 1
        if not self.take_piece(row, intake.address, size):
            request_at(self, row).pieces -= 1
            return 0
        intake.address += size
        intake.size -= size
    intake.held = 0
    return piece_done(self, row, now(self))
