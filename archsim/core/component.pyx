"""The base of every compiled model. component.pxd is the interface and states the ports' protocol."""

import numpy as np


cdef int unsupported(Component component, const char* what) except -1 nogil:
    """Raises the error for a call on a port that the component does not implement."""
    with gil:
        raise NotImplementedError(f"{type(component).__name__} takes no {what.decode()}")


cdef class Component:
    """A compiled model, with event handlers, state, counters and ports."""

    def __init__(self, EventQueue queue not None):
        self.queue = queue
        self.wheel = queue.wheel
        self.handlers = {}
        self.state = {}
        self.counters = []
        self.peers = Table(np.dtype((np.void, sizeof(Peer))), 0)

    def bind(self, peers):
        """Connects the ports, given a (component, its port number) for each."""
        cdef Component component
        cdef uint32_t port, peer_port
        self.neighbours = list(peers)
        self.peers.resize(len(peers))
        for port, (component, peer_port) in enumerate(peers):
            (<Peer*>self.peers.data)[port] = Peer(<PyObject*>component, peer_port)

    def set_tracer(self, uint64_t traced, tracer):
        """Turns on the trace points whose bits are set in `traced`, and sends their numbers to `tracer`."""
        self.traced = traced
        self.tracer = tracer

    def read_counters(self):
        """Returns a copy of each counter by name, as of the current tick, with an entry per row of its table."""
        self.settle()
        return {name: table.array[name].copy() for table in self.counters for name in table.array.dtype.names}

    def reset_counters(self):
        """Zeroes the counters, so that a new window of statistics starts at the current tick."""
        self.settle()
        for table in self.counters:
            table.array.view(np.uint8).fill(0)

    cdef void* add_state(self, str name, dtype, size_t rows) except NULL:
        cdef Table table = Table(dtype, rows)
        table.growable = False
        self.state[name] = table
        return table.data

    cdef Pool add_pool(self, str name, dtype):
        pool = self.state[name] = Pool(dtype)
        return pool

    cdef void* add_counters(self, dtype, size_t rows) except NULL:
        cdef Table table = Table(dtype, rows)
        table.growable = False
        self.counters.append(table)
        return table.data

    cdef uint32_t add_handler(self, str name, Callback callback, Table rows) except? 0:
        self.handlers[name] = self.queue.add_handler(self, callback, rows)
        return self.handlers[name]

    cdef int emit(self, uint32_t point, uint64_t a, uint64_t b, uint64_t c, uint64_t d) except -1 nogil:
        with gil:
            self.tracer(point, a, b, c, d)
        return 0

    cdef void settle(self) noexcept nogil:
        pass

    cdef int recv_request(self, uint32_t port, const Packet* packet) except -1 nogil:
        return unsupported(self, "requests")

    cdef int recv_response(self, uint32_t port, const Packet* packet, Tick done) except -1 nogil:
        return unsupported(self, "responses")

    cdef int recv_retry(self, uint32_t port) except -1 nogil:
        return unsupported(self, "retries")

    cdef int recv_message(self, uint32_t port, const Packet* packet) except -1 nogil:
        return unsupported(self, "messages")

    cdef bint recv_peek(self, uint32_t port, uint64_t address, int64_t* value) noexcept nogil:
        return False

    cdef void recv_charge(self, uint32_t port, int64_t account, Charge what) noexcept nogil:
        pass
