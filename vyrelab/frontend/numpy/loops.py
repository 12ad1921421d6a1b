"""A loop as one node, whose step is traced once."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakSet, WeakValueDictionary

import numpy as np

from vyrelab.errors import InputError, InputTypeError, LimitError
from vyrelab.frontend.numpy.drafts import Draft, Signature, graph_of, needed_by, serials
from vyrelab.frontend.numpy.formula import as_value, computed_copy, copied, filled, is_number, lifted
from vyrelab.frontend.numpy.interception import intercepted
from vyrelab.frontend.numpy.recorder import Recorder, refusal
from vyrelab.frontend.numpy.trace import function_name, is_array
from vyrelab.frontend.numpy.traced_array import Storage, TracedArray
from vyrelab.ir.dataflow import GraphLoop
from vyrelab.ir.graph import MOST_NESTED_LOOPS
from vyrelab.ir.trees import leaves, map_leaves
from vyrelab.ir.types import BOOL, F32, F64

Function = Callable[[Any], Any]
MOST_WIDENINGS = 4


def traced_loop(recorder: Recorder, step: Function, state: Any, steps: int, until: Function | None) -> Any:
    """The state after the loop. Where a step widens an array's type or shape, it starts as the wider one."""
    paths, given = _paths(state), leaves(state)
    starts = [_as_array(leaf, recorder) for leaf in given]
    for _ in range(MOST_WIDENINGS):
        with _inside_step(recorder):
            olds = [
                Draft("_".join(map(str, ("state", *path))), *_signature(a))
                for path, a in zip(paths, starts, strict=True)
            ]
            stand_ins = (Storage.holding(old, not start._is_scalar) for old, start in zip(olds, starts, strict=True))
            after = intercepted(step, recorder)(
                _shaped_like(state, (TracedArray.whole(recorder, s) for s in stand_ins))
            )
            news = [_as_array(leaf, recorder) for leaf in _matched(after, paths)]
            wider = [_wider(*each) for each in zip(starts, news, paths, strict=True)]
            if wider == [_signature(start) for start in starts]:
                news = [_as(new, signature) for new, signature in zip(news, wider, strict=True)]
                done = until and _condition(
                    intercepted(until, recorder)(_shaped_like(state, map(copied, news))), recorder
                )
                loop, outer = _loop(function_name(step), olds, news, done, steps, recorder.loop_start)
                break
        starts = [_as(start, signature) for start, signature in zip(starts, wider, strict=True)]
    else:
        raise refusal(InputError, "The state of vl.loop grows with every step.", "Keep its shapes and types.")
    inputs = {old: as_value(start) for old, start in zip(olds, starts, strict=True)}
    names = {draft: name for name, draft in outer.items()}
    outputs = {names[old]: (old.dtype, old.shape) for old in olds if names.get(old) in loop.state}
    results = recorder.record("loop", loop, {name: inputs.get(each, each) for name, each in outer.items()}, outputs)
    ends = (results.get(names.get(old, ""), inputs[old]) for old in olds)
    storages = (Storage.holding(end, not start._is_scalar) for end, start in zip(ends, starts, strict=True))
    return _shaped_like(state, (TracedArray.whole(recorder, storage) for storage in storages))


def _loop(
    name: str, olds: list[Draft], news: list[TracedArray], done: Any, steps: int, since: int
) -> tuple[GraphLoop, dict[str, Draft]]:
    """The loop, and the value for each input of its body. State that a step leaves alone is no part of `state`."""
    outputs: dict[Draft | None, Draft] = {}
    changes: list[tuple[Draft | None, Any]] = list(zip(olds, news, strict=True))
    for old, new in changes if done is None else [*changes, (None, done)]:
        if (draft := as_value(new)) is not old:
            is_own = draft.producer and draft.producer.serial > since and draft not in outputs.values()
            outputs[old] = draft if is_own else computed_copy(new).storage.draft
    nodes, starts = needed_by(outputs.values(), since)
    starts = list(dict.fromkeys([*filter(None, outputs), *starts]))
    body = graph_of(name, nodes, starts, list(outputs.values()), {}, constants=False)
    names = {start: value.name for start, value in zip(starts, body.flow.unproduced, strict=True)}
    state = {names[old]: ref.name for old, ref in zip(outputs, body.result, strict=True) if old}
    return GraphLoop(body, steps, state, None if done is None else body.result[-1].name), {
        v: k for k, v in names.items()
    }


@contextmanager
def _inside_step(recorder: Recorder) -> Iterator[None]:
    """What is computed inside has no one value, so any of it that is kept is cut off from the trace."""
    if recorder.loop_depth == MOST_NESTED_LOOPS:
        raise refusal(
            LimitError, f"vl.loop is nested more than {MOST_NESTED_LOOPS} deep.", "Write one as a Python loop."
        )
    outer = recorder.loop_start, recorder.arrays, recorder.written
    recorder.loop_start, recorder.arrays, recorder.written = next(serials), WeakValueDictionary(), WeakSet()
    recorder.loop_depth += 1
    hosts = [
        each.host for each in recorder.host_storages.values() if each.host is not None and each.host.flags.writeable
    ]
    for host in hosts:  # a write to one would be made once, and not on every step
        host.flags.writeable = False
    try:
        yield
    finally:
        for host in hosts:
            host.flags.writeable = True
        closed = Recorder(recorder.float64)
        closed.finished = True
        for array in list(recorder.arrays.values()):
            if array.is_ordinary:
                vars(array)["recorder"] = closed
        recorder.loop_start, recorder.arrays, recorder.written = outer
        recorder.loop_depth -= 1


def _paths(tree: Any) -> list[tuple[Any, ...]]:
    found: list[tuple[Any, ...]] = []
    map_leaves(tree, lambda _, path: found.append(path))
    return found


def _matched(after: Any, paths: list[tuple[Any, ...]]) -> list[Any]:
    items = dict(zip(_paths(after), leaves(after), strict=True))
    if items.keys() != set(paths) or after is None:
        cause = "The step of vl.loop must return a state with the structure of the one that it gets."
        raise refusal(InputTypeError, cause, "Return the same tuple, list or dict of arrays.")
    return [items[path] for path in paths]


def _shaped_like(state: Any, arrays: Iterator[TracedArray]) -> Any:
    return map_leaves(state, lambda _leaf, _path: next(arrays))


def _as_array(leaf: Any, recorder: Recorder) -> TracedArray:
    if is_array(leaf):
        return lifted(leaf, recorder)
    if not is_number(leaf):
        cause = f"The state of vl.loop holds a {type(leaf).__name__}."
        raise refusal(InputTypeError, cause, "Keep only arrays and numbers in it; the step can reach anything else.")
    dtype = (F64 if recorder.float64 else F32) if type(leaf) is float else recorder.type_for(np.asarray(leaf).dtype)
    return copied(filled("full", recorder, (), leaf, dtype))


def _signature(array: TracedArray) -> Signature:
    return array.type, array.shape


def _wider(old: TracedArray, new: TracedArray, path: tuple[Any, ...]) -> Signature:
    if old.shape != new.shape and old.shape and new.shape:
        place = "".join(f"[{key!r}]" for key in path)
        cause = f"A step of vl.loop takes state{place} from the shape {old.shape} to {new.shape}."
        raise refusal(InputError, cause, "Keep each array's shape, or write a Python loop.")
    return new.type, old.shape or new.shape


def _as(array: Any, signature: Signature) -> TracedArray:
    if _signature(array) == signature:
        return array
    return computed_copy(np.broadcast_to(array, signature[1]), "astype", signature[0])  # type: ignore[arg-type]


def _condition(answer: Any, recorder: Recorder) -> TracedArray:
    if not (is_array(answer) or is_number(answer)) or np.size(answer) != 1:
        raise refusal(InputTypeError, "until must give one bool.", "Reduce it, with .all() or .any().")
    return _as(_as_array(answer, recorder).reshape(()), (BOOL, ()))
