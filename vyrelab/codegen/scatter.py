"""Kernels that write values into their places in an array, with whatever computes the values and the places.

Points that share a place are kept from each other in one of four ways:

- "store": they are known not to.
- "atomic": WGSL has an atomic for the type and the operator.
- "winner": the last point is to prevail, as in NumPy. A first dispatch finds it, and a second lets it store.
- "lists": a first dispatch links the points of each place into a list, and a second combines each list. This serves
  any type, and unlike retrying an exchange it does not collapse when many points meet.
"""

from collections.abc import Iterator

from vyrelab.codegen.build import Lanes, add, over_lanes
from vyrelab.codegen.elementwise import own_points
from vyrelab.codegen.footprint import operation, result_of, scatter_method
from vyrelab.codegen.points import Lowering, Points, Site
from vyrelab.ir import syntax as ir
from vyrelab.ir.index import axis, ceil_div
from vyrelab.ir.types import LANES, U32


def lower_scatter(lowering: Lowering) -> Iterator[tuple[int, ir.Body]]:
    node, threads = lowering.footprint.scatter, lowering.footprint.threads
    assert node is not None
    op, name, method = operation(node), result_of(node), scatter_method(operation(node))
    target = op.target
    assert target is not None
    width = LANES if method == "store" and not (target.gathered or op.size % LANES or lowering.scalar) else 1
    index = target.index.substitute(i=axis("k", op.size))

    def visited(stores: bool = True) -> tuple[Points, Site, Lanes, ir.Expr, ir.Expr]:
        """A dispatch that has computed its value, its first point's place, and that point's position from 1."""
        points = Points(lowering)
        site = Site(ks=own_points(points.writer, op.size, width, threads))
        points.prepare(0, [site])
        (points.compute_and_store if stores else points.compute)(0, site)
        operands = points.operands(node, lowering.demands[name][0], site)
        place = points.writer.index(points.picked(node, target, site.lanes(index), operands)[0])
        return points, site, over_lanes(op.body, operands), place, points.writer.index(site.ks.positions[0] + 1)

    def dispatch(points: Points, count: int = op.size // width) -> tuple[int, ir.Body]:
        return ceil_div(count, threads) * threads, points.writer.body

    points, site, value, place, ticket = visited()
    writer = points.writer
    if method == "store" and width > 1:
        points.store(name, index, points.named(node, value), site)
    elif method == "store":
        writer.write(ir.Store(name, place, value.expr, in_range=True, source=node.source))
    elif method == "atomic":
        writer.let("before", ir.Atomic(op.reducer, name, place, value.expr), node.source)
    elif method == "winner":
        winners = lowering.scratch(f"{name}_winners", U32, target.count, overwritten=False)
        writer.let("before", ir.Atomic("max", winners, place, ticket), node.source)
        yield dispatch(points)
        points, site, value, place, ticket = visited(stores=False)
        with points.writer.when(ir.Binop("eq", ir.Load(winners, place, in_range=True), ticket)):
            points.writer.write(ir.Store(name, place, value.expr, in_range=True, source=node.source))
    else:
        heads = lowering.scratch(f"{name}_heads", U32, target.count, overwritten=False)
        links, terms = lowering.scratch("links", U32, op.size), lowering.scratch("terms", op.dtype, op.size)
        point = writer.index(site.ks.positions[0])
        writer.write(ir.Store(terms, point, value.expr, in_range=True, source=node.source))
        writer.write(ir.Store(links, point, ir.Atomic("exchange", heads, place, ticket), in_range=True))
        yield dispatch(points)
        points = Points(lowering)
        _combine_lists(points, name, heads, links, terms, op.reducer)
        yield dispatch(points, target.count)
        return
    yield dispatch(points)


def _combine_lists(points: Points, name: str, heads: str, links: str, terms: str, reducer: str) -> None:
    """An invocation for each place. A link is a point's position from 1, and 0 ends a list."""
    writer, buffers = points.writer, points.lowering.buffers
    place = writer.index(writer.only_below("place", buffers[name].count))
    link, total = (writer.let(each, ir.Load(each, place, in_range=True)) for each in (heads, name))
    with writer.loop("step", writer.let("most", ir.u32(buffers[links].count + 1))):
        with writer.when(ir.Binop("eq", link, ir.u32(0))):
            writer.write(ir.Store(name, place, total, in_range=True), ir.Return())
        point = writer.let("point", add(link, -1))
        writer.write(ir.Assign(total.name, ir.Binop(reducer, total, ir.Load(terms, point, in_range=True))))
        writer.write(ir.Assign(link.name, ir.Load(links, point, in_range=True)))
