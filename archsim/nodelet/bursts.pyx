"""The timing of a Dma. A job is a range of a striped array, and each nodelet's part of a line is a burst."""

from libc.stdint cimport int64_t, uint32_t, uint64_t

from archsim.core.component cimport Component, MessagePacket, Packet, now, pack_message, post
from archsim.core.events cimport EventQueue
from archsim.core.table cimport Fifo, Pool, give, pop, probe, push, struct_dtype, take
from archsim.core.timing cimport Tick
from archsim.nodelet.direct cimport BURST_HEADER, READ_BURST, WRITE_BURST
from archsim.program.layout cimport WORD_BYTES


# A range of words to read or write. Word i of the array is word i // nodelets of nodelet i % nodelets.
cdef struct Job:
    uint32_t next
    uint32_t writes
    uint64_t ticket      # The caller's name for the job.
    int64_t first        # The range is from word `first` up to, but without, word `end`.
    int64_t end
    int64_t cursor       # The next burst: its line times the nodelets, plus its nodelet.
    uint64_t unsent      # Words that no burst has covered yet.
    uint64_t unanswered  # Bursts that have been sent and not answered.


# The bursts in flight, and the jobs that wait for room among them.
cdef struct Window:
    Fifo jobs  # The jobs that have words unsent.
    uint64_t unanswered
    Tick changed  # When `burstTicks` was last brought up to date.


cdef struct Counters:
    uint64_t bytesRead
    uint64_t bytesWritten
    uint64_t bursts
    double burstTicks


JOB = struct_dtype((<Job*>probe())[0], sizeof(Job))
WINDOW = struct_dtype((<Window*>probe())[0], sizeof(Window))
COUNTERS = struct_dtype((<Counters*>probe())[0], sizeof(Counters))


cdef class Bursts(Component):
    """Cuts jobs into bursts, and sends them to the nodelets with a limited number unanswered."""

    cdef public object on_done  # Is called with the ticket of each job that ends.
    cdef Pool jobs
    cdef Window* window
    cdef Counters* count
    cdef int64_t nodelets, line_words
    cdef uint64_t outstanding

    def __init__(self, EventQueue queue, nodelets, burst_bytes, outstanding):
        Component.__init__(self, queue)
        self.nodelets = nodelets
        self.line_words = burst_bytes // WORD_BYTES
        self.outstanding = outstanding
        self.jobs = self.add_pool("jobs", JOB)
        self.window = <Window*>self.add_state("window", WINDOW, 1)
        self.count = <Counters*>self.add_counters(COUNTERS, 1)

    def start(self, uint64_t ticket, bint writes, int64_t first, int64_t words):
        """Starts a job that reads or writes words of the striped array at address 0. `words` must be at least 1."""
        cdef uint32_t row = take(self.jobs)
        cdef int64_t cursor = first // (self.nodelets * self.line_words) * self.nodelets
        (<Job*>self.jobs.data)[row] = Job(
            next=0, writes=writes, ticket=ticket, first=first, end=first + words, cursor=cursor, unsent=words,
            unanswered=0,
        )
        push(self.jobs, &self.window.jobs, row)
        send_bursts(self)

    cdef int recv_message(self, uint32_t port, const Packet* packet) except -1 nogil:
        """Takes a nodelet's answer to a burst, whose tag is the burst's job."""
        cdef Job* job = <Job*>self.jobs.data + packet.tag
        cdef uint64_t ticket = job.ticket
        self.settle()
        self.window.unanswered -= 1
        job.unanswered -= 1
        if job.unanswered == 0 and job.unsent == 0:
            give(self.jobs, packet.tag)
            report_done(self, ticket)
        return send_bursts(self)

    cdef void settle(self) noexcept nogil:
        self.count.burstTicks += <double>(now(self) - self.window.changed) * self.window.unanswered
        self.window.changed = now(self)


cdef int report_done(Bursts self, uint64_t ticket) except -1 nogil:
    with gil:
        self.on_done(ticket)
    return 0


cdef int send_bursts(Bursts self) except -1 nogil:
    """Sends the bursts of the waiting jobs, in order, while the window has room."""
    cdef Job* job
    cdef Packet packet
    cdef int64_t nodelet, line, first_word, end_word
    self.settle()
    while self.window.jobs.head and self.window.unanswered < self.outstanding:
        job = <Job*>self.jobs.data + self.window.jobs.head
        line = job.cursor // self.nodelets
        nodelet = job.cursor % self.nodelets
        job.cursor += 1
        # The job's words within this line of the nodelet's own memory.
        first_word = max(line * self.line_words, words_before(self, job.first, nodelet))
        end_word = min((line + 1) * self.line_words, words_before(self, job.end, nodelet))
        if first_word >= end_word:
            continue
        packet = new_burst(self, job.writes, nodelet, first_word, end_word - first_word)
        self.window.unanswered += 1
        job.unanswered += 1
        job.unsent -= end_word - first_word
        if job.unsent == 0:
            pop(self.jobs, &self.window.jobs)
        post(self, 0, &packet)
    return 0


cdef inline int64_t words_before(Bursts self, int64_t index, int64_t nodelet) noexcept nogil:
    """Returns how many of the array's words before `index` a nodelet holds."""
    return (index - nodelet + self.nodelets - 1) // self.nodelets


cdef inline Packet new_burst(
    Bursts self, bint writes, int64_t nodelet, int64_t first_word, int64_t words
) noexcept nogil:
    """Counts a burst of the first waiting job, and returns its message. Only a write carries its words."""
    cdef int64_t size = words * WORD_BYTES
    cdef MessagePacket burst = MessagePacket(
        address=first_word * WORD_BYTES, payload=size, min_send_ticks=0, tag=self.window.jobs.head, size=BURST_HEADER,
        command=READ_BURST, destination=nodelet,
    )
    if writes:
        burst.size += size
        burst.command = WRITE_BURST
        self.count.bytesWritten += size
    else:
        self.count.bytesRead += size
    self.count.bursts += 1
    return pack_message(burst)
