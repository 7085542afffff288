"""The `factorization` workload's parameters, and what they come to for a machine and a set of ratings."""

from typing import NamedTuple

import numpy as np

from archsim.config.param import Param
from archsim.core.arithmetic import ceil_div
from archsim.core.errors import ConfigError, excerpt
from archsim.core.host import require_memory
from archsim.formats.ratings.matrix import Ratings
from archsim.formats.ratings.reader import BYTES_PER_ID, BYTES_PER_RATING, read_ratings
from archsim.io.reading import is_file
from archsim.program import ProgramWorkload
from archsim.program.compiler.arrays import MAX_LOCAL_WORDS
from archsim.program.memory import WORD_BYTES
from archsim.workloads.factorization.model import spread
from archsim.workloads.factorization.sgd import UPDATES
from archsim.workloads.factorization.synthetic import Shape, synthesize

SYNTHETIC = "synthetic"
MAX_RANK = 4096
MAX_COUNT = 2**30 - 1  # Of synthetic users, items or ratings.
RATINGS_PER_ROW = 40  # By default, for each synthetic user and item.
PAIRS_PER_RATING = 2  # By default, there are at least this many pairs of a user and an item for each synthetic rating.
# These two defaults are for ratings whose standard deviation is 1.
DEFAULT_STEP = 0.1
DEFAULT_REGULARIZER = 0.03
THREADS_PER_ROW = 2  # By default, at most this many threads are expected to be at work on a rating's user or item.
_COPIES_OF_FACTORS = 4  # The first values, their layout, the simulated memory, and the copy that is evaluated.
_DEFAULT = Shape(users=400, items=300, ratings=0, planted_rank=4, noise=0.25, zipf=0.5)  # The ratings are derived.


class Settings(NamedTuple):
    """The values that a run uses for the parameters of these names, with those that were not given filled in."""

    threads: int
    step: float
    regularizer: float


class FactorizationOptions(ProgramWorkload):
    """The parameters of matrix factorisation, their checks and defaults, and the data that they name."""

    abstract = True

    dataset = Param.Path(SYNTHETIC, f"Training set: a file with lines of user, item and rating, or '{SYNTHETIC}'")
    test = Param.Path(None, "A file of test ratings; synthetic data brings its own")
    users = Param.Int(None, f"Users of synthetic data; {_DEFAULT.users} if not given", minimum=1, maximum=MAX_COUNT)
    items = Param.Int(None, f"Items of synthetic data; {_DEFAULT.items} if not given", minimum=1, maximum=MAX_COUNT)
    ratings = Param.Int(
        None,
        f"Training ratings of synthetic data; if not given, {RATINGS_PER_ROW} per user and per item, "
        f"but at most 1 in {PAIRS_PER_RATING} of all pairs",
        minimum=1,
        maximum=MAX_COUNT,
    )
    planted_rank = Param.Int(
        None,
        f"Rank of the matrix behind synthetic ratings; {_DEFAULT.planted_rank} if not given",
        minimum=1,
        maximum=MAX_RANK,
    )
    noise = Param.Float(
        None,
        f"Standard deviation of the noise on synthetic ratings; {_DEFAULT.noise} if not given",
        minimum=0,
        maximum=1e6,
    )
    zipf = Param.Float(
        None,
        f"Exponent of the skew in synthetic users' and items' popularity; {_DEFAULT.zipf} if not given",
        minimum=0,
        maximum=16,
    )
    rank = Param.Int(8, "Factors per user and per item", minimum=1, maximum=MAX_RANK)
    threads = Param.Int(
        None,
        "Training threads; if not given, the machine's thread slots, or fewer if they would often share a row",
        minimum=1,
    )
    epochs = Param.Int(12, "Passes over the training set", minimum=1)
    step = Param.Float(
        None,
        f"Step size of the first epoch; {DEFAULT_STEP} / the ratings' standard deviation if not given",
        positive=True,
    )
    decay = Param.Float(0.9, "Factor on the step size after each epoch", positive=True, maximum=1)
    regularizer = Param.Float(
        None,
        f"Weight of the L2 penalty; {DEFAULT_REGULARIZER} times the ratings' standard deviation if not given",
        minimum=0,
    )
    update = Param.Choice(list(UPDATES))(
        "store", "How a thread changes a factor: by a load and a store, which can lose an update, or by an atomic add"
    )
    carry = Param.Int(
        8, "Words of a row that a thread carries at once, which is a power of two", minimum=1, maximum=MAX_LOCAL_WORDS
    )

    def validate(self) -> None:
        if self.carry.bit_count() != 1:
            raise ConfigError(f"{self}.carry is {self.carry}, and must be a power of two")
        if self.is_synthetic:
            if is_file(SYNTHETIC):
                raise ConfigError(f"{self}.dataset: '{SYNTHETIC}' is also a file here; write ./{SYNTHETIC}, or move it")
            if self.test is not None:
                raise ConfigError(f"{self}.test does not apply to synthetic data, which brings its own test set")
        elif not is_file(self.dataset):
            raise ConfigError(f"{self}.dataset: there is no file {excerpt(self.dataset, 200)}")
        elif name := next((name for name in Shape._fields if getattr(self, name) is not None), None):
            raise ConfigError(f"{self}.{name} shapes synthetic data, and does not apply to a file")

    @property
    def is_synthetic(self) -> bool:
        """Whether the ratings are synthetic, and not a file's."""
        return self.dataset == SYNTHETIC

    @property
    def shape(self) -> Shape:
        """What the ratings are like, if they are synthetic."""
        users = self.users or _DEFAULT.users
        items = self.items or _DEFAULT.items
        return Shape(
            users=users,
            items=items,
            ratings=self.ratings or min(RATINGS_PER_ROW * (users + items), ceil_div(users * items, PAIRS_PER_RATING)),
            planted_rank=self.planted_rank or _DEFAULT.planted_rank,
            noise=_DEFAULT.noise if self.noise is None else self.noise,
            zipf=_DEFAULT.zipf if self.zipf is None else self.zipf,
        )

    def read_data(self) -> tuple[Ratings, Ratings | None]:
        """Reads or synthesises the data, and returns the training set and the test set, if there is one."""
        if self.is_synthetic:
            shape = self.shape
            self._require_room(shape.users + shape.items, shape.ratings, max(self.rank, shape.planted_rank))
            return synthesize(shape, self.simulation.stream(f"{self.path()}.dataset"))
        training = read_ratings(self.dataset)
        self._require_room(len(training.user_ids) + len(training.item_ids), len(training), self.rank)
        return training, None if self.test is None else read_ratings(self.test, training)

    def settings(self, training: Ratings) -> Settings:
        """Returns the values for a run on this training set, or raises ConfigError.

        The default step and regulariser follow the ratings' scale, so that training takes one course on any scale.
        """
        threads = self.threads or self._default_threads(training)
        alive = threads + min(threads, len(self._places)) + 1  # Trainers, a starter per place, and the main thread.
        if alive > self.max_threads:
            raise ConfigError(f"{self}.threads = {threads} needs a max_threads of {alive:,} or more")
        scale = spread(training)
        regularizer = DEFAULT_REGULARIZER * scale if self.regularizer is None else self.regularizer
        return Settings(threads, self.step or DEFAULT_STEP / scale, regularizer)

    def _default_threads(self, training: Ratings) -> int:
        """Returns the machine's thread slots, or fewer if so many threads would often work on the same row.

        If s is the chance that two ratings share their user, plus the chance that they share their item, then T
        threads put about T * s on a rating's rows.

        A count above the number of places is a multiple of that number, so that all places have equally many threads.
        """
        pairs_sharing_a_row = sum(int(np.square(np.bincount(side)).sum()) for side in (training.user, training.item))
        tolerable = THREADS_PER_ROW * len(training) ** 2 // pairs_sharing_a_row
        threads = min(sum(place.slots() for place in self._places), tolerable)
        places = len(self._places)
        return threads if threads < places else threads // places * places

    def _require_room(self, rows: int, ratings: int, rank: int) -> None:
        """Refuses data whose ratings and rows of factors would not fit in the simulator's memory."""
        size = ratings * BYTES_PER_RATING + rows * (BYTES_PER_ID + _COPIES_OF_FACTORS * rank * WORD_BYTES)
        require_memory(size, f"{self}, with {ratings:,} ratings and {rows:,} rows of rank {rank:,},")
