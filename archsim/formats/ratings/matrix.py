"""The ratings that users have given to items, as a sparse matrix."""

from dataclasses import dataclass

from archsim.core.arrays import Floats, Ints

UNKNOWN = -1  # As the user or the item of a test rating, if the training set does not have that user or item.


@dataclass(frozen=True)
class Ratings:
    """Rating n is `value[n]`, which `user[n]` gave to `item[n]`. Users and items are numbered from 0."""

    user: Ints
    item: Ints
    value: Floats
    user_ids: list[str]  # What the data calls each user. A test set shares its training set's lists.
    item_ids: list[str]

    def __len__(self) -> int:
        return len(self.value)
