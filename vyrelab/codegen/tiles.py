"""How the threads of a kernel share out the rows of a reduction."""

from dataclasses import dataclass
from functools import lru_cache

from vyrelab.ir.index import ceil_div
from vyrelab.ir.types import LANES

THREADS = 256  # the most that WebGPU guarantees, and enough to saturate memory with four lanes each
THREAD_CHOICES = (32, 64, 128, THREADS)
RESIDENT_STEPS = 8  # up to 32 values of each array in a thread's registers
UNROLL = 4  # loads in flight for each trip of a loop
LONGEST_RUN = 512  # steps that one thread adds up serially: bounds the rounding error and Mesa 22.3's loop budget
SPLIT_STEPS = 16
ENOUGH_WORKGROUPS = 512
MOST_SPLITS = 4096
MATMUL_EDGE, MATMUL_DEPTH = 64, 16
LEAST_TILED_EDGE = 16  # below it most of a tile would be padding
DEEPEST_TILED = 1 << 16  # a thread adds its products up serially
SCAN_CHUNK = 16  # a thread's loads then all fall in one cache line
LARGE = 1 << 22  # elements: enough to keep any GPU full with two vectors a thread


def _power_of_two(at_least: int, at_most: int) -> int:
    return min(1 << (max(at_least, 1) - 1).bit_length(), at_most)


def tiles_pay(results: int, height: int, width: int, depth: int) -> bool:
    """Whether a product is better tiled than reduced row by row, which can share few long rows out."""
    fills_device = depth <= 4096 or results >= 1 << 16
    return min(height, width) >= LEAST_TILED_EDGE and 1 < depth <= DEEPEST_TILED and fills_device


def map_steps(size: int, length: int, element_bytes: int) -> int:
    """Vectors for each thread of an elementwise kernel of `length` operations and loads, by its widest element.

    With under 32 bytes of each array, too few loads are in flight while a thread computes. A long kernel is bound by
    arithmetic anyway.
    """
    return 8 // element_bytes if size >= LARGE and length <= 32 else 1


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

    @property
    def across(self) -> int:
        return self.threads // self.along

    @property
    def row_blocks(self) -> int:
        return ceil_div(self.rows, self.across * (LANES if self.by_column else 1))

    @property
    def resident(self) -> bool:
        """Whether a row stays in registers, and so is read once however many reductions it feeds."""
        return self.splits == 1 and self.steps <= RESIDENT_STEPS


@lru_cache(maxsize=1024)
def choose_tile(rows: int, length: int, by_column: bool, threads: int, may_split: bool = True) -> Tile:
    by_column |= length < LANES
    if by_column:
        along = min(threads // _power_of_two(ceil_div(rows, LANES), 32), _power_of_two(ceil_div(length, 8), threads))
    else:
        along = _power_of_two(ceil_div(length, 4 * LANES), threads)
    steps = ceil_div(length, along * (1 if by_column else LANES))
    whole = Tile(rows, length, by_column, along, steps, 1, threads)
    if whole.resident:
        return whole
    run = steps
    if may_split and (steps > LONGEST_RUN or (whole.row_blocks < ENOUGH_WORKGROUPS and steps > 2 * SPLIT_STEPS)):
        run = min(LONGEST_RUN, max(SPLIT_STEPS, ceil_div(steps * whole.row_blocks, MOST_SPLITS)))
    run = ceil_div(run, UNROLL) * UNROLL
    return Tile(rows, length, by_column, along, run, ceil_div(steps, run), threads)
