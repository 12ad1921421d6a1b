"""Random functions under `jit` against NumPy, over several calls between which the data and the captures change."""

import copy

import pytest

import vyrelab as vl
from tests.fusion.fuzzing import assert_same, compiled, uses_float64
from tests.fusion.random_functions import CALLS, FAMILIES, random_function

pytestmark = pytest.mark.filterwarnings("ignore")

SHARDS = 4


def recapture(namespace, captured, device, in_place):
    """Bring a function's globals up to date: in new objects, or inside those that it has seen."""
    if not in_place:
        namespace.update(copy.deepcopy(captured), resident=vl.to_device(captured["resident"], device))
        return
    namespace["gain"], settings = captured["gain"], namespace["settings"]
    settings.row, settings.level = captured["settings"].row, captured["settings"].level
    settings.weights[:] = captured["settings"].weights
    namespace["table"][:], namespace["resident"][:] = captured["table"], captured["resident"]


def compare(function, seed, device, float64):
    namespace = compiled(function.source, loop=vl.loop)
    rules, on_device = "none" if seed % 5 == 4 else "extended", seed % 3 == 1
    # Unless it is strict, the host would quietly do whatever the tracer fails at.
    fast = vl.jit(namespace["f"], device=device, float64=float64, strict=not function.has_break, rules=rules)
    for call in range(CALLS):
        if not call or seed % 2 or call == CALLS - 1:
            recapture(namespace, function.captured[call], device, in_place=call == CALLS - 1)
        else:  # so that a trace is replayed on other data
            function.captured[call] = function.captured[0]
        arguments = copy.deepcopy(function.arguments[call])
        arguments = [vl.to_device(each, device, float64=True) for each in arguments] if on_device else arguments
        found = *fast(*arguments), *arguments
        for position, pair in enumerate(zip(found, function.in_numpy(call), strict=True)):
            assert_same(*pair, float64, f"call {call}, item {position} of the results and arguments")
    if device.kind == "reference" and not function.has_break:  # interprets the kernels, and looks for races
        verification = fast.plan(*function.arguments[0]).verify(*function.arguments[0], device=device)
        assert verification, verification


def check(seed, family, device):
    float64 = uses_float64(seed, device)
    function = random_function(seed, family, float64)
    try:
        compare(function, seed, device, float64)
    except Exception as error:
        signature = ", ".join(f"{each.dtype}{list(each.shape)}" for each in function.arguments[0])
        error.add_note(f"Seed {seed} of {family}, float64={float64}, on {signature}:\n{function.source}")
        raise


@pytest.mark.parametrize("shard", range(SHARDS))
@pytest.mark.parametrize("family", FAMILIES)
def test_random_functions(device, long, family, shard):
    for seed in range(shard, (160 if device.kind == "gpu" else 20) if long else SHARDS, SHARDS):
        check(seed, family, device)
