"""How a kernel shares out its work, in words."""

from vyrelab.codegen.blocks import ProductBlock
from vyrelab.codegen.footprint import Footprint, operation, scatter_method
from vyrelab.codegen.halos import Halo
from vyrelab.codegen.placement import INNER
from vyrelab.codegen.tiles import Tile
from vyrelab.ir.types import LANES
from vyrelab.wording import counted, first_few

_SCATTERS = {
    "store": "No two points share a place, so each thread stores its own.",
    "atomic": "Points that share a place are combined by atomics.",
    "winner": "Of the points that share a place, the last is found, and only it is stored.",
    "lists": "The points that share a place are linked in a list, which one thread combines.",
}


def described(footprint: Footprint) -> str:
    if footprint.scatter:
        return _SCATTERS[scatter_method(operation(footprint.scatter))]
    if footprint.halo:
        return _stencil(footprint.halo)
    if footprint.kind == "matmul":
        return " ".join([_product(footprint.block), *_streamed(footprint)])
    if footprint.tile:
        return " ".join([_rows(footprint.tile, footprint.passes + footprint.has_last_sweep), *_in_rows(footprint)])
    if footprint.plane and footprint.plane.transposed:
        return "An operand is transposed, so a thread takes 4 x 4 points, and turns them in its registers."
    if footprint.plane:
        return "Its operands are not whole vectors, so a thread takes 4 x 4 points, whose rows share their loads."
    return "A thread takes four points at a time."


def _stencil(halo: Halo) -> str:
    tile, core = (" x ".join(map(str, pair[halo.grid.height == 1 :])) for pair in (halo.tile, halo.core))
    staged = first_few(list(dict.fromkeys(name.partition("#")[0] for name in halo.staged[::-1])), 3)
    swapping = f"its threads swap the edges of {staged} through workgroup memory"
    return f"A workgroup keeps a tile of {tile} in registers, and {swapping}. It stores only the inner {core}."


def _product(block: ProductBlock) -> str:
    shares = f"A workgroup makes {block.height} x {block.width} results, and a thread {block.rows} x {block.columns}"
    if block.slices > 1:
        return f"{shares}, over one of {block.slices} slices of the depth."
    return f"{shares}. The operands pass through workgroup memory, {block.depth} deep at a time."


def _streamed(footprint: Footprint) -> list[str]:
    if not footprint.is_streamed:
        return []
    product, *sums = (node.name for node in footprint.reductions_in(1))
    maker = "".join(f", from {node.name}," for node in footprint.reductions_in(INNER))
    sentences = [f"The left operand of {product} is made{maker} {footprint.block.along * LANES} columns at a time."]
    if leader := footprint.moments.leader:
        sentences.append(f"Its sums are rescaled whenever the running {leader.name} rises.")
    if sums:
        sentences.append(f"The same sweep takes {first_few(sums[::-1], 3)}.")
    return sentences


def _rows(tile: Tile, passes: int) -> str:
    sharers = counted(tile.along, "thread") + (f" in each of {tile.splits:,} workgroups" if tile.splits > 1 else "")
    kept = "and stays in registers" if tile.resident else "in " + counted(passes, "sweep")
    return f"A row of {tile.length:,} is taken by {sharers}, {kept}."


def _in_rows(footprint: Footprint) -> list[str]:
    assert footprint.tile is not None
    sentences = []
    if footprint.tile.by_column and (rows := min(footprint.tile.lanes, footprint.tile.rows)) > 1:
        sentences.append(f"A thread takes {rows} rows at once, so that they share its loads.")
    if (moments := footprint.moments) and moments.places:
        sentences.append("Each thread keeps its extreme together with the place of it.")
    elif moments:
        followers = first_few([node.name for node in moments.followers][::-1], 3)
        sentences.append(f"The sweep of {moments.leader.name} also takes {followers}, about a provisional value.")
    if footprint.scans:
        sentences.append("A running total passes between its threads through workgroup memory.")
    return sentences
