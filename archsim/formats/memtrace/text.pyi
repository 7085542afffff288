from archsim.core.arrays import Rows

class TextScanner:
    """Turns the lines of a trace in the text format `name` into records. Messages quote the `example` line."""

    def __init__(self, name: str, example: str) -> None: ...
    @property
    def line(self) -> int:
        """The number of the last line scanned."""

    @property
    def caveats(self) -> dict[str, int]:
        """What the replay does not obey, each with its first line."""

    @property
    def has_remarks(self) -> bool:
        """Whether a din line had text after its fields."""

    @property
    def has_rare_labels(self) -> bool:
        """Whether a din line had a label other than a read's, a write's or a fetch's."""

    @staticmethod
    def has_fields(lines: bytes) -> bool:
        """Returns whether the lines hold more than blanks, separators and comments."""

    def scan(self, lines: bytes) -> Rows:
        """Returns the records of the next lines, which must end in a newline. Sizes are 0 if the format has none."""
