"""How the threads of a kernel share out a matrix product, by its shape."""

from dataclasses import dataclass, replace
from functools import lru_cache

from vyrelab.codegen.tiles import THREADS
from vyrelab.ir.index import ceil_div
from vyrelab.ir.types import LANES

CORES = 128  # of a large GPU. A small one loses little by blocks that are chosen to fill them.
CORE_LANES = 128
FINISHING = 32  # a result takes as long to finish and store as this much depth
LONGEST_SUM = 1 << 14  # products that a thread adds up serially
MOST_SPLITS = 512
DEEPEST_INNER = 256  # with LONGEST_STREAM, within Mesa 22.3's budget of loop turns
LONGEST_STREAM = 1 << 16


@dataclass(frozen=True)
class Block:
    """The `height` x `width` results of a workgroup, of which a thread has `rows` x `columns`.

    It takes `depth` at a step, through workgroup memory; or, if there are threads to spare, each of the `slices` of
    them takes four straight from storage. `splits` workgroups share the steps. `rate` is its measured share of a
    core's peak.
    """

    height: int
    width: int
    rows: int
    columns: int
    depth: int
    rate: float
    padding: int = LANES  # of a tile's lines, which spreads a transposed store over the banks
    splits: int = 1

    @property
    def along(self) -> int:
        """The threads that share a row."""
        return self.width // self.columns

    @property
    def slices(self) -> int:
        return THREADS * self.rows * self.columns // (self.height * self.width)

    def steps(self, depth: int) -> int:
        return ceil_div(depth, self.depth * self.splits)

    def counts(self, height: int, width: int) -> tuple[int, int]:
        return ceil_div(height, self.height), ceil_div(width, self.width)


# Each fits WebGPU's 16 KiB of workgroup memory, with 32-bit elements.
BLOCKS = (
    Block(128, 128, 8, 8, 16, 0.8, padding=0),
    Block(128, 64, 8, 4, 16, 0.75),
    Block(64, 128, 4, 8, 16, 0.7),
    Block(64, 64, 4, 4, 16, 0.57),
    Block(128, 32, 4, 4, 16, 0.48),
    Block(32, 128, 4, 4, 16, 0.48),
    Block(256, 16, 4, 4, 8, 0.3),
    Block(32, 32, 4, 4, 16, 0.25),
    Block(16, 16, 4, 4, 64, 0.2),
    Block(8, 16, 4, 4, 128, 0.2),
    Block(8, 64, 4, 4, 32, 0.2),
    Block(64, 8, 4, 4, 32, 0.2),
    Block(4, 128, 4, 4, 32, 0.2),
)
WIDE_BLOCK = Block(64, 64, 4, 4, 8, 0.5)  # for 64-bit elements
STREAMED_BLOCKS = (Block(128, 32, 4, 4, 16, 0.45), Block(64, 128, 4, 8, 16, 0.6), Block(64, 64, 4, 4, 16, 0.57))


def can_stream(width: int, depth: int) -> bool:
    """Whether one block spans a product's width, so that nothing behind its left operand is computed twice."""
    return width <= 128 and 16 <= depth <= LONGEST_STREAM


def tiles_pay(batch: int, height: int, width: int, depth: int) -> bool:
    """Whether a product is better done in blocks than reduced row by row."""
    narrow, wide = sorted((height, width))
    is_large = wide >= 16 and depth >= 16 and batch * height * width * depth >= 1 << 20
    is_worth_padding = narrow >= 16 or (narrow >= LANES and is_large)
    return is_worth_padding and 1 < depth <= LONGEST_SUM * MOST_SPLITS


def _busy(block: Block, batch: int, height: int, width: int, depth: int, inner: int) -> tuple[int, float]:
    """The workgroups of the busiest core, and the cycles of each one's arithmetic."""
    down, along = block.counts(height, width)
    products = block.height * ((block.width + inner) * block.depth * block.steps(depth) + block.width * FINISHING)
    return ceil_div(batch * down * along * block.splits, CORES), products / (CORE_LANES * block.rate)


def slots(block: Block, batch: int, height: int, width: int, depth: int, inner: int) -> int:
    """The instructions that the device could run meanwhile: padding and idle cores count."""
    turns, each = _busy(block, batch, height, width, depth, inner)
    return int(turns * each * CORES * CORE_LANES)


def _cycles(block: Block, batch: int, height: int, width: int, depth: int, inner: int = 0) -> float:
    """An estimate: the busiest core's arithmetic, or the wait for memory at each step, and the second dispatch."""
    turns, each = _busy(block, batch, height, width, depth, inner)
    second = 6000 + batch * height * width * block.splits / 200 if block.splits > 1 else 0
    waiting = block.steps(depth) * (900 if block.slices == 1 else 400)
    return max((each + 500) * turns, 0.7 * each + waiting) + second


@lru_cache(maxsize=1024)
def choose_streamed_block(batch: int, height: int, width: int, depth: int, inner: int) -> Block:
    spanning = (block for block in STREAMED_BLOCKS if block.width >= width)
    return min(spanning, key=lambda block: _cycles(block, batch, height, width, depth, inner))


@lru_cache(maxsize=1024)
def choose_block(batch: int, height: int, width: int, depth: int, element_bytes: int) -> Block:
    counts = [1 << k for k in range(MOST_SPLITS.bit_length())]
    blocks = (replace(block, splits=n) for block in (BLOCKS if element_bytes <= 4 else [WIDE_BLOCK]) for n in counts)
    accurate = (block for block in blocks if depth <= LONGEST_SUM * block.splits * block.slices)
    return min(accurate, key=lambda block: _cycles(block, batch, height, width, depth))
