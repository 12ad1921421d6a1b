"""The picture in fusion.md: softmax under vyre's rules, beside the extended ones, with measured times.

python docs/images/fusion_graph.py measure times.json    # on the GPU
python docs/images/fusion_graph.py draw times.json       # anywhere; writes fusion-graph.svg beside this file
"""

import argparse
import json
from dataclasses import asdict, replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from markupsafe import Markup

import vyrelab as vl
from vyrelab.files import replacing
from vyrelab.fusion.codes import CODES
from vyrelab.render.fusion_graph import fusion_graph
from vyrelab.render.palette import GREY, RED
from vyrelab.render.svg import to_svg
from vyrelab.render.views.runtime import measured_on
from vyrelab.runtime.devices import REFERENCE
from vyrelab.runtime.profile import KernelTime, Profile
from vyrelab.wording import counted, figure, size

RULES = ("vyre", "extended")
COLUMN, TITLES, LINE = 400, 50, 18  # pixels


def planned(shape: tuple[int, ...], rules: str) -> vl.Plan:
    return vl.plan_fusion(vl.trace(vl.workloads.softmax, np.broadcast_to(np.float32(0), shape)), rules)


def measure(shape: tuple[int, ...]) -> str:
    (x,), device = vl.workloads.inputs(vl.workloads.softmax, shape), vl.device()
    kernels = {}
    for rules in RULES:
        plan = planned(shape, rules)
        kernels[rules] = [asdict(kernel) for kernel in plan.profile(x, device=device).kernels]
        if not (verification := plan.verify(x, device=device)):
            raise SystemExit(repr(verification))
    about = {"name": device.name, "kind": device.kind, "backend": device.backend, "features": sorted(device.features)}
    return json.dumps({"version": 1, "shape": shape, "device": about, "kernels": kernels}) + "\n"


def text(x: float, y: float, words: str, points: int = 12, colour: str = GREY, weight: str = "normal") -> str:
    template = Markup('<text x="{}" y="{}" font-size="{}" fill="{}" font-weight="{}">{}</text>')
    return str(template.format(x, y, points, colour, weight, words))


def draw(saved: dict) -> str:
    if saved["version"] != 1:
        raise SystemExit(f"These times are of version {saved['version']}. Measure again.")
    device, parts, codes, bottom = replace(REFERENCE, **saved["device"]), [], set(), 0
    for column, rules in enumerate(RULES):
        plan = planned(tuple(saved["shape"]), rules)
        profile = Profile("softmax", device, tuple(KernelTime(**kernel) for kernel in saved["kernels"][rules]))
        if [kernel.kernel for kernel in profile.kernels] != [group.name for group in plan.groups]:
            raise SystemExit("The plan has changed since these times were taken. Measure again.")
        picture = to_svg(replace(fusion_graph(plan, profile), caption=()))
        width, height = (int(ElementTree.fromstring(picture).attrib[side]) for side in ("width", "height"))
        middle, bottom = COLUMN * (column + 0.5), max(bottom, TITLES + height)
        summary = f"{counted(len(plan.groups), 'kernel')}, {size(plan.bytes)} moved, {figure(profile.total_ms)} ms"
        parts += [text(middle, 18, f'rules="{rules}"', 16, weight="bold"), text(middle, 38, summary, 14)]
        parts.append(f'<g transform="translate({middle - width / 2} {TITLES})">{picture}</g>')
        codes |= {decision.code for decision in plan.decisions if decision.code}
    rows, length = saved["shape"]
    legend = [(f"{code}: {CODES[code].meaning}", RED) for code in sorted(codes)]
    legend.append((f"Softmax of {rows:,} rows of {length:,}. {measured_on(profile)}.", GREY))
    parts += [text(COLUMN, bottom + LINE * (k + 0.5), words, 12, colour) for k, (words, colour) in enumerate(legend)]
    width, height = 2 * COLUMN, bottom + LINE * len(legend)
    frame = f'width="{width}" height="{height}" viewBox="0 0 {width} {height}"'
    font = 'font-family="Helvetica,Arial,sans-serif" text-anchor="middle"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {frame} {font}>', *parts, "</svg>\n"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("step", choices=["measure", "draw"])
    parser.add_argument("times", type=Path)
    parser.add_argument("--shape", type=int, nargs=2, default=vl.workloads.shape(vl.workloads.softmax))
    parser.add_argument("--output", type=Path, default=Path(__file__).with_name("fusion-graph.svg"))
    given = parser.parse_args()
    measuring = given.step == "measure"
    content = measure(tuple(given.shape)) if measuring else draw(json.loads(given.times.read_bytes()))
    with replacing(given.times if measuring else given.output) as file:
        file.write(content.encode())
