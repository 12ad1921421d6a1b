"""How the threads of a kernel share out a matrix product, by its shape.

The costs are in cycles, fitted to some 900 pairs of a shape and a block on an NVIDIA Hopper GPU.
"""

from dataclasses import dataclass, replace
from functools import lru_cache

from vyrelab.ir.index import ceil_div
from vyrelab.ir.types import LANES

CORES = 132  # of a large GPU. A small one loses little by blocks that are chosen to fill them.
WARP, WARPS_AT_ONCE = 32, 4
LONGEST_SUM = 1 << 14  # products that a thread adds up serially
SPLITS = (1, 2, 3, 4, 5, 6, 8, 12, 16, 24, 32, 48, 64, 128, 256, 512)
DEEPEST_INNER = 256  # with LONGEST_STREAM, within Mesa 22.3's budget of loop turns
LONGEST_STREAM = 1 << 16

_STEP, _LOAD = 80, 40  # a warp's cycles beside its products: for each step, and for each vector that a thread loads
_RAGGED = 2.3  # how much longer a vector takes if it is moved element by element
_FINISHING = 0.73  # for the square of a thread's results: the more it has, the fewer threads hide its stores
_STAGED_WAIT, _SLICED_WAIT = 630, 260  # for memory, at each step
_UNHIDDEN = 0.58  # the share of a lone workgroup's instructions that do not run during its waits
_DISPATCH, _PART, _ELEMENT = 5500, 30, 0.002  # of adding up the parts of a split product


@dataclass(frozen=True)
class ProductBlock:
    """The `height` x `width` results of a workgroup, of which a thread has `rows` x `columns`.

    It takes `depth` at a step, through workgroup memory; or each of several `slices` of its threads takes four straight
    from storage. `splits` workgroups share the steps.
    """

    height: int
    width: int
    rows: int
    columns: int
    depth: int = 16
    slices: int = 1
    splits: int = 1

    @property
    def down(self) -> int:
        """The threads that share a column."""
        return self.height // self.rows

    @property
    def along(self) -> int:
        """The threads that share a row."""
        return self.width // self.columns

    @property
    def threads(self) -> int:
        return self.slices * self.down * self.along

    def steps(self, depth: int) -> int:
        return ceil_div(depth, self.depth * self.splits)

    def counts(self, height: int, width: int) -> tuple[int, int]:
        return ceil_div(height, self.height), ceil_div(width, self.width)

    def trimmed(self, height: int, width: int) -> "ProductBlock":
        """The block, cut down as far as it can be with no more of them needed. `down` and `along` stay even."""
        down, along = self.counts(height, width)
        height = ceil_div(height, down * 2 * self.rows) * 2 * self.rows
        width = ceil_div(width, along * 2 * self.columns) * 2 * self.columns
        return replace(self, height=height, width=width)


STAGED_BLOCKS = (
    ProductBlock(64, 128, 8, 8),
    ProductBlock(128, 64, 8, 8),
    ProductBlock(128, 64, 8, 4),
    ProductBlock(64, 64, 8, 4),
    ProductBlock(64, 64, 4, 4),
    ProductBlock(128, 32, 4, 4),
    ProductBlock(32, 128, 4, 4),
    ProductBlock(64, 32, 4, 4),
    ProductBlock(32, 64, 4, 4),
    ProductBlock(32, 32, 4, 4),
)
SLICED_BLOCKS = (
    ProductBlock(32, 32, 4, 4, 16, slices=4),
    ProductBlock(16, 16, 4, 4, 64, slices=16),
    ProductBlock(8, 16, 4, 4, 128, slices=32),
    ProductBlock(8, 64, 4, 4, 32, slices=8),
    ProductBlock(64, 8, 4, 4, 32, slices=8),
    ProductBlock(4, 128, 4, 4, 32, slices=8),
)
WIDE_BLOCK = ProductBlock(64, 64, 4, 4, 8)  # so that 64-bit elements too fit WebGPU's 16 KiB of workgroup memory
# Their rows' totals meet in the left tile, so none is higher than its threads, and `along` is 4, 8, 12 or 16.
STREAMED_BLOCKS = (
    ProductBlock(64, 16, 4, 4),
    ProductBlock(64, 32, 4, 4),
    ProductBlock(64, 64, 8, 4),
    ProductBlock(32, 64, 4, 4),
    ProductBlock(32, 96, 4, 8),
    ProductBlock(32, 128, 4, 8),
)


def can_stream(width: int, depth: int) -> bool:
    """Whether one block spans a product's width, so that nothing behind its left operand is computed twice."""
    return width <= 128 and 16 <= depth <= LONGEST_STREAM


def tiles_pay(batch: int, height: int, width: int, depth: int) -> bool:
    """Whether a product is better done in blocks than reduced row by row."""
    narrow, wide = sorted((height, width))
    is_large = wide >= 16 and depth >= 16 and batch * height * width * depth >= 1 << 20
    is_worth_padding = narrow >= 16 or (narrow >= LANES and is_large)
    return is_worth_padding and 1 < depth <= LONGEST_SUM * SPLITS[-1]


def _of_a_warp(block: ProductBlock, width: int, depth: int, inner: int) -> float:
    """The cycles of one warp's instructions. An `inner` product of that depth makes the left operand."""
    left, right = (_RAGGED if extent % LANES else 1 for extent in (depth, width))
    if block.slices == 1:
        left *= ceil_div(block.height * block.depth, LANES * block.threads)
        loads = left + right * ceil_div(block.width * block.depth, LANES * block.threads)
    else:
        loads = left + right
    own = block.rows * block.columns
    step = own * block.depth // block.slices + _LOAD * loads + _STEP
    return step * block.steps(depth) * (1 + inner / block.width) + _FINISHING * own * own * right


def _busy(block: ProductBlock, batch: int, height: int, width: int, depth: int, inner: int) -> float:
    """The cycles of the busiest core's instructions."""
    down, along = block.counts(height, width)
    warps = ceil_div(batch * down * along * block.splits, CORES) * ceil_div(block.threads, WARP)
    return ceil_div(warps, WARPS_AT_ONCE) * _of_a_warp(block, width, depth, inner)


@lru_cache(maxsize=1024)
def slots(block: ProductBlock, batch: int, height: int, width: int, depth: int, inner: int) -> int:
    """The instructions that the device could run meanwhile: padding and idle cores count."""
    return int(_busy(block, batch, height, width, depth, inner) * CORES * WARPS_AT_ONCE * WARP)


def _cycles(block: ProductBlock, batch: int, height: int, width: int, depth: int, inner: int = 0) -> float:
    """An estimate: about the longer of a core's instructions and one workgroup's waits, and any second dispatch."""
    waiting = block.steps(depth) * (1 + inner / block.width) * (_STAGED_WAIT if block.slices == 1 else _SLICED_WAIT)
    alone = waiting + _UNHIDDEN * ceil_div(block.threads, WARPS_AT_ONCE * WARP) * _of_a_warp(block, width, depth, inner)
    second = _DISPATCH + (_PART + batch * height * width * _ELEMENT) * block.splits if block.splits > 1 else 0
    return (_busy(block, batch, height, width, depth, inner) ** 4 + alone**4) ** 0.25 + second  # a smooth maximum


@lru_cache(maxsize=1024)
def choose_streamed_block(batch: int, height: int, width: int, depth: int, inner: int) -> ProductBlock:
    narrowest = min(block.width for block in STREAMED_BLOCKS if block.width >= width)
    spanning = (block for block in STREAMED_BLOCKS if block.width == narrowest)
    return min(spanning, key=lambda block: _cycles(block, batch, height, width, depth, inner))


@lru_cache(maxsize=1024)
def choose_block(batch: int, height: int, width: int, depth: int, element_bytes: int) -> ProductBlock:
    kinds = [WIDE_BLOCK]
    if element_bytes <= 4:
        kinds = [*dict.fromkeys(block.trimmed(height, width) for block in STAGED_BLOCKS), *SLICED_BLOCKS]
    blocks = (replace(block, splits=n) for block in kinds for n in SPLITS if n <= ceil_div(depth, block.depth))
    accurate = (block for block in blocks if depth <= LONGEST_SUM * block.splits * block.slices)
    return min(accurate, key=lambda block: _cycles(block, batch, height, width, depth))
