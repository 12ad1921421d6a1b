"""How the threads of a kernel share out the rows of a reduction."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

from vyrelab.ir.index import ceil_div
from vyrelab.ir.types import LANES

THREADS = 256  # the most that WebGPU guarantees, and enough to saturate memory with four lanes each
THREAD_CHOICES = (32, 64, 128, THREADS)
SCANNING_THREADS = 128  # so that fewer wait at each of a running total's barriers
RESIDENT_STEPS = 8  # up to 32 values of each array in a thread's registers
UNROLL = 4  # loads in flight for each trip of a loop
LONGEST_RUN = 512  # steps that one thread adds up serially: bounds the rounding error and Mesa 22.3's loop budget
SPLIT_STEPS = 16
LINE_THREADS = 8  # whose vectors make up a cache line
ENOUGH_WORKGROUPS = 1024
MOST_SPLITS = 4096
LEAST_PLANE = 1 << 12  # a smaller matrix stays in the cache, however it is read
RADIX = 16  # two rounds through workgroup memory combine 256 threads, with no need for subgroups
LARGE = 1 << 22  # elements: enough to keep any GPU full with two vectors a thread


def _power_of_two(at_least: int, at_most: int) -> int:
    return min(1 << (max(at_least, 1) - 1).bit_length(), at_most)


def map_steps(size: int, length: int, element_bytes: int) -> int:
    """Vectors for each thread of an elementwise kernel of `length` operations and loads, by its widest element.

    With under 32 bytes of each array, too few loads are in flight while a thread computes. A long kernel is bound by
    arithmetic anyway.
    """
    return 8 // element_bytes if size >= LARGE and length <= 32 else 1


class Plane(NamedTuple):
    """An elementwise kernel's points as matrices of `height` x `width`, of which a thread takes 4 x 4.

    `across` threads lie side by side, and the others below them, where they find their neighbours' rows in the cache.
    If an operand is `transposed` they are fewer, so that it too is read in whole cache lines.
    """

    height: int
    width: int
    across: int
    transposed: bool


def choose_plane(height: int, width: int, threads: int, transposed: bool) -> Plane | None:
    if height * width < LEAST_PLANE or width < 16:
        return None
    fewest = threads // _power_of_two(ceil_div(height, LANES), threads)
    if not transposed:
        return Plane(height, width, max(fewest, _power_of_two(ceil_div(width, LANES), min(threads, 32))), transposed)
    choices = [max(fewest, min(count, threads)) for count in (16, 8)]
    across = min(choices, key=lambda count: round(8 * (-width % (count * LANES)) / width))
    return Plane(height, width, across, transposed)


@dataclass(frozen=True)
class Tile:
    """The layout of a reduction's threads.

    `along` threads share a row, each taking `steps` steps along it; `splits` workgroups share a long one.
    Neighbouring threads, and a thread's four lanes, follow memory: along the row, or `by_column` across rows.
    """

    rows: int
    length: int
    by_column: bool
    along: int
    steps: int
    splits: int
    threads: int
    lanes: int = 1  # the rows of a thread

    @property
    def across(self) -> int:
        return self.threads // self.along

    @property
    def row_blocks(self) -> int:
        return ceil_div(self.rows, self.across * self.lanes)

    @property
    def step_length(self) -> int:
        return self.along * (1 if self.by_column else LANES)

    @property
    def part_length(self) -> int:
        return self.steps * self.step_length

    @property
    def of_parts(self) -> "Tile":
        """The tile over the partial results of a split one. By column, fewer rows would leave the device idle."""
        return choose_tile(self.rows, self.splits, self.by_column and self.rows >= 4096, self.threads, may_split=False)

    @property
    def total_slots(self) -> int:
        """The elements of workgroup memory in which the threads of each row combine their totals."""
        return self.threads * LANES if self.by_column else self.threads + self.threads // RADIX

    @property
    def scan_slots(self) -> int:
        """The vectors of workgroup memory in which a row's threads find their running totals."""
        return self.along + 1 if self.along <= RADIX else self.along + self.along // RADIX + 1

    @property
    def resident(self) -> bool:
        """Whether a row stays in registers, and so is read once however many reductions it feeds."""
        return self.splits == 1 and self.steps <= RESIDENT_STEPS

    def in_fewest_steps(self) -> "Tile":
        """With all the threads that a row can use, as each step is another copy of the kernel's code."""
        if not self.resident or self.by_column:
            return self
        along = _power_of_two(ceil_div(self.length, LANES), self.threads)
        return replace(self, along=along, steps=ceil_div(self.length, along * LANES))

    def for_scanning(self) -> "Tile":
        fits = self.resident and not self.by_column and self.along <= SCANNING_THREADS < self.threads
        return replace(self, threads=SCANNING_THREADS) if fits else self


def _sharing_a_column(rows: int, length: int, threads: int, lanes: int, stores: bool, is_all_pairs: bool) -> int:
    is_ragged = stores and lanes == LANES and rows % LANES and rows < 32  # neighbours then store neighbouring elements
    across = _power_of_two(rows if is_ragged else ceil_div(rows, lanes), 32)
    along = min(threads // across, _power_of_two(ceil_div(length, RESIDENT_STEPS), threads))
    if length <= along * RESIDENT_STEPS or not is_all_pairs:
        return along
    # Short runs round less, but where no memory is waited for, combining them shows. So no more than fill the device.
    filling = ceil_div(ENOUGH_WORKGROUPS * THREADS * lanes, rows)
    return _power_of_two(max(filling, ceil_div(length, LONGEST_RUN)), along)


def _sharing_a_row(rows: int, length: int, threads: int, stores: bool) -> int:
    along = _power_of_two(ceil_div(length, 4 * LANES), threads)
    if along > 64 and rows >= ENOUGH_WORKGROUPS:  # so many threads take longer to combine than two more steps
        return _power_of_two(ceil_div(length, 6 * LANES), threads)
    if length % LANES and not stores:
        return along
    # Too few would each move a sliver of a cache line, the more so one element at a time.
    return max(along, _power_of_two(ceil_div(length, LANES if length % LANES else 2 * LANES), 8))


@lru_cache(maxsize=1024)
def choose_tile(
    rows: int,
    length: int,
    by_column: bool,
    threads: int,
    lanes: int = LANES,
    stores: bool = False,
    is_all_pairs: bool = False,
    may_split: bool = True,
) -> Tile:
    """The tile of a kernel, which `stores` a value for each point or only for each row."""
    by_column |= length < LANES
    lanes = lanes if by_column else 1
    if by_column:
        along = _sharing_a_column(rows, length, threads, lanes, stores, is_all_pairs)
    else:
        along = _sharing_a_row(rows, length, threads, stores)
    steps = ceil_div(length, along * (1 if by_column else LANES))
    whole = Tile(rows, length, by_column, along, steps, 1, threads, lanes)
    if whole.resident:
        return whole
    run = steps
    if may_split and (steps > LONGEST_RUN or (whole.row_blocks < ENOUGH_WORKGROUPS and steps > 2 * SPLIT_STEPS)):
        run = min(LONGEST_RUN, max(SPLIT_STEPS, ceil_div(steps * whole.row_blocks, MOST_SPLITS)))
    run = ceil_div(run, UNROLL) * UNROLL
    return Tile(rows, length, by_column, along, run, ceil_div(steps, run), threads, lanes)
