"""BERT-base and ResNet-50, exported from torch with random weights, beside torch.compile in true float32.

    python benchmarks/networks.py [--only bert resnet] [--small]

Inputs are on the device and the device is warm. A round is 10 calls back to back and one wait; a time is the median of
three rounds. Both are checked against torch in float64. Needs torch, transformers, onnxscript and, to mean anything,
a CUDA GPU. `--small` tries the script itself on any machine, with few layers and no compiler.
"""

import argparse
import copy
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from rounds import milliseconds

import vyrelab as vl

CALLS = 10


class FirstOutput(torch.nn.Module):
    def __init__(self, inner: torch.nn.Module) -> None:
        super().__init__()
        self.inner = inner

    def forward(self, *inputs: torch.Tensor) -> Any:
        return self.inner(*inputs)[0]


def bert(small: bool) -> tuple[torch.nn.Module, tuple[torch.Tensor, ...]]:
    config = transformers.BertConfig(num_hidden_layers=1 if small else 12)
    tokens = torch.randint(config.vocab_size, (2, 32) if small else (8, 128))
    mask = torch.arange(tokens.shape[1]) < torch.randint(16, tokens.shape[1] + 1, (len(tokens), 1))
    return transformers.BertModel(config, add_pooling_layer=False), (tokens, mask.long())


def resnet(small: bool) -> tuple[torch.nn.Module, tuple[torch.Tensor, ...]]:
    config = transformers.ResNetConfig(depths=[1, 1, 1, 1] if small else [3, 4, 6, 3], num_labels=1000)
    images = torch.randn((1, 3, 64, 64) if small else (32, 3, 224, 224))
    return transformers.ResNetForImageClassification(config), (images,)


def measured(call: Callable[[], Any], wait: Callable[[Any], Any], expected: Any) -> tuple[float, float]:
    """The seconds of the first call, and the milliseconds of a later one."""
    start = time.perf_counter()
    wait(first := call())
    first_call, found = time.perf_counter() - start, np.asarray(first.cpu() if torch.is_tensor(first) else first)
    np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-4 * np.abs(expected).max())
    return first_call, milliseconds(call, wait, CALLS)


def benchmark(name: str, net: torch.nn.Module, inputs: tuple[torch.Tensor, ...], small: bool) -> None:
    with tempfile.TemporaryDirectory() as folder:
        torch.onnx.export(net, inputs, path := Path(folder, "net.onnx"), dynamo=True, verbose=False)
        ours = vl.jit(vl.from_onnx(path))
    where = "cuda" if torch.cuda.is_available() else "cpu"
    tensors, arrays = [x.to(where) for x in inputs], [vl.to_device(x.numpy()).wait() for x in inputs]
    wide = (x.double() if x.is_floating_point() else x for x in tensors)
    expected = copy.deepcopy(net).to(where).double()(*wide).cpu().numpy()
    peer_name, compiled = ("torch, eager", net.to(where)) if small else ("torch.compile", torch.compile(net.to(where)))
    first, ms = measured(lambda: ours(*arrays), vl.DeviceArray.wait, expected)
    print(f"{name}: vyrelab {ms:.2f} ms, in {ours.plan(*arrays).dispatch_count} dispatches; first call {first:.1f} s")
    first, peer = measured(lambda: compiled(*tensors), lambda last: last.ravel()[0].item(), expected)
    print(f"{name}: {peer_name} {peer:.2f} ms; first call {first:.1f} s. The ratio is {ms / peer:.2f}", flush=True)


def main() -> None:
    networks = {"bert": bert, "resnet": resnet}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=networks, default=networks)
    parser.add_argument("--small", action="store_true")
    options = parser.parse_args()
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.manual_seed(0)
    print(f"{vl.device()}; torch {torch.__version__}, transformers {transformers.__version__}")
    for name in options.only:
        net, inputs = networks[name](options.small)
        with torch.no_grad():
            benchmark(name, FirstOutput(net).eval(), inputs, options.small)


if __name__ == "__main__":
    main()
