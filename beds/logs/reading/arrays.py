"""A log's arrays before they are checked, and how any kind of array becomes one of NumPy's."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from beds.logs.reading.columns import AXES, SYNONYMS
from beds.logs.reading.files import check_size
from resolvent.errors import BadLog

MOST = {"N": 2_000_000, "K": 16_384, "D": 2048, "F": 4096}
LARGEST_VALUE = 1e12  # its square, summed over every axis, still fits in float32
ONLY_EXECUTED = (
    "The outcome is known for only one candidate of each episode, and ranking needs those of several. If you know only "
    "what came of the plan that was executed, `daedalus improve` learns from that."
)

Reward = Literal["reward", "relevance"]


@dataclass(frozen=True)
class Arrays:
    """Arrays by role. With `sizes`, the axes N and K are one: each episode's candidates follow the last one's."""

    named: dict[str, np.ndarray]
    scores: dict[str, np.ndarray] = field(default_factory=dict)  # by the user's own names
    sizes: NDArray[np.intp] | None = None  # [N] the number of candidates in each episode
    reward: Reward | None = None  # the label, if `cost` is minus that
    notes: tuple[str, ...] = ()  # sentences that say what was taken as what
    is_regrouped: bool = False  # the source is a table in which an episode's rows were not next to one another

    def padded(self, episodes: NDArray[np.intp] | None = None, most: int = MOST["K"]) -> "Arrays":
        """Return all the episodes, or these, with the axes N and K. Each keeps `most` candidates, real if it can."""
        if self.sizes is None:
            return self
        chosen = slice(None) if episodes is None else episodes
        sizes, starts = self.sizes[chosen].clip(max=most), (self.sizes.cumsum() - self.sizes)[chosen]
        shape, total = (len(sizes), int(sizes.max())), int(self.sizes.sum())
        wide = [array for name, array in self.named.items() if has_candidates(name)]
        check_size(math.prod(shape) * array[:1].nbytes for array in wide)
        mask = np.arange(shape[1]) < sizes[:, None]
        rows = slice(None) if sizes.sum() == total else (starts[:, None] + np.arange(shape[1]))[mask]
        given_mask = next((each for name, each in self.named.items() if SYNONYMS.get(name, name) == "mask"), None)
        if given_mask is not None and given_mask.shape == (total,) and self.sizes[chosen].max() > most:
            rows = np.lexsort((given_mask == 0, np.repeat(np.arange(len(self.sizes)), self.sizes)))[rows]

        def pad(array: np.ndarray) -> np.ndarray:
            if mask.all():
                return array[rows].reshape(*shape, *array.shape[1:])
            dense = np.zeros((*shape, *array.shape[1:]), array.dtype)
            dense[mask] = array[rows]
            return dense

        named = {
            name: pad(array) if has_candidates(name) else array if name == "feature_names" else array[chosen]
            for name, array in self.named.items()
        }
        if given_mask is None:
            named["mask"] = mask
        return replace(self, named=named, scores={name: pad(each) for name, each in self.scores.items()}, sizes=None)


def has_candidates(role: str) -> bool:
    return AXES.get(SYNONYMS.get(role, role), "NK").startswith("NK")


def is_in_range(array: np.ndarray) -> bool:
    """Return whether every value is finite and within ±`LARGEST_VALUE`."""
    return not array.size or -LARGEST_VALUE <= float(array.min()) <= float(array.max()) <= LARGEST_VALUE


def as_array(given: Any, name: str) -> np.ndarray | list[np.ndarray]:
    """Return an array, a tensor or a list of them as one array, or as a list if their lengths differ."""
    if hasattr(given, "detach"):  # a tensor, which may need gradients, be on a GPU, or have a type that NumPy lacks
        check_size([given.numel() * given.element_size()])
        given = given.detach().cpu()
        return (given.float() if given.is_floating_point() and given.element_size() < 4 else given).numpy()
    if getattr(given, "dtype", None) == object:  # noqa: E721
        given = np.asarray(given)
        if given.ndim != 1 or not len(given) or not np.ndim(given[0]):
            return given
        given = list(given)
    try:
        if not (isinstance(given, list | tuple) and given and (hasattr(given[0], "shape") or type(given[0]) is list)):
            return np.asarray(given)
        parts = [np.asarray(as_array(each, name)) for each in given]
        if len({part.shape[1:] for part in parts if part.size}) > 1:
            raise BadLog(f"The episodes of `{name}` may differ in their number of candidates, and in no other axis.")
        return np.stack(parts) if len({part.shape for part in parts}) == 1 else parts
    except BadLog:
        raise
    except (ValueError, TypeError, RuntimeError) as error:
        raise BadLog(f"`{name}` is not an array ({error!s:.150}).") from None


def check_sizes(sizes: NDArray[np.intp]) -> None:
    """Raise `BadLog` unless episodes with these numbers of candidates are within the limits."""
    if not len(sizes):
        raise BadLog("The log has no rows with a label.")
    if sizes.max() < 2:
        raise BadLog(f"Every episode has only one row. Check that `episode` names a whole decision. {ONLY_EXECUTED}")
    if sizes.max() > MOST["K"]:
        raise BadLog(f"Episode {sizes.argmax()} has {sizes.max():,} candidates, and may have at most {MOST['K']:,}.")
