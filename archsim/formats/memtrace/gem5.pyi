from archsim.core.arrays import Rows

MAGIC: bytes

class Gem5Scanner:
    """Turns the chunks of a gem5 packet trace, after its MAGIC, into records."""

    @property
    def offset(self) -> int:
        """The offset in the file of the first message that has not been scanned."""

    @property
    def ticks_per_second(self) -> int:
        """The header's tick frequency, or 0 until the header has been read."""

    @property
    def rest(self) -> bytes:
        """The start of a message that has not yet come whole."""

    @property
    def caveats(self) -> dict[str, int]:
        """What the replay does not obey, each with its first offset."""

    def scan(self, chunk: bytes) -> Rows:
        """Returns the records of the packets that end in the file's next bytes. Raises Malformed for a bad one."""

def encode_header(source: bytes, ticks_per_second: int) -> bytes:
    """Returns the start of a file: MAGIC, and a header that names the trace's source and its tick frequency."""

def encode_packets(records: Rows) -> bytes:
    """Returns a ReadReq or a WriteReq for each record, since those are what gem5's traffic generator replays."""
