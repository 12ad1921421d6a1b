"""JupyterLab in Chromium, driven with mouse and keyboard. `conftest.py` has the fixtures that start them."""

import nbformat
from playwright.sync_api import expect

PATIENCE_SECONDS = 60
WIDE, NARROW = {"width": 1366, "height": 768}, {"width": 900, "height": 768}
_PANEL = "jupyterapp.shell.currentWidget"
# A kernel says "idle" of a message after all else that it sends in answer.
_TRACK_MESSAGES = f"""() => {{
    const {{kernel}} = {_PANEL}.sessionContext.session;
    if (kernel.unanswered) return;
    kernel.unanswered = new Set();
    kernel.anyMessage.connect((_, {{msg, direction}}) => {{
        if (direction == "send" && msg.header.msg_type == "comm_msg") kernel.unanswered.add(msg.header.msg_id);
    }});
    kernel.iopubMessage.connect((_, msg) => {{
        if (msg.content.execution_state == "idle") kernel.unanswered.delete(msg.parent_header.msg_id);
    }});
}}"""
_QUIET_FRAMES = f"""quiet => {{
    quiet.frames = {_PANEL}.sessionContext.session.kernel.unanswered.size ? 0 : quiet.frames + 1;
    return quiet.frames > 2;
}}"""


def wait_for_every_answer(page):
    """Until the kernel has answered all that the widgets sent, and the page has drawn it.

    Views change one by one, so one that has changed says nothing of the rest, which may yet be replaced.
    """
    page.wait_for_function(_QUIET_FRAMES, arg={"frames": 0})


class Lab:
    """One notebook and its kernel, in which `np` and `vl` are imported. `run` replaces its cells."""

    def __init__(self, page, folder):
        self.page, self.folder = page, folder

    def open(self):
        kernel = {"name": "python3", "display_name": "Python 3"}
        notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell()], metadata={"kernelspec": kernel})
        nbformat.write(notebook, self.folder / "widgets.ipynb")
        self._show("widgets.ipynb")
        self._execute(["import numpy as np\nimport vyrelab as vl"])

    def run(self, *sources):
        """Run these as the only cells, and give the output of the last, a panel, once all its parts are drawn."""
        self._execute(sources)
        output = Output(self.page, len(sources) - 1)
        expect(output.root.locator(".vyrelab-panel > * > style")).to_be_attached()  # which its keyboard guard adds
        expect(output.root.locator(".vyrelab-panel .lm-Widget:empty:not(.jupyter-widgets)")).to_have_count(0)
        return output

    def _execute(self, sources):
        script = f"""async sources => {{
            const cells = {_PANEL}.model.sharedModel;
            const old = cells.cells.length;
            cells.insertCells(old, sources.map(source => ({{cell_type: "code", source, metadata: {{trusted: true}}}})));
            cells.deleteCellRange(0, old);
            await jupyterapp.commands.execute("notebook:run-all-cells");
        }}"""
        self.page.evaluate(script, [source.strip() for source in sources])
        errors = self.page.locator('.jp-Notebook:visible [data-mime-type="application/vnd.jupyter.stderr"]')
        assert not [text for text in errors.all_inner_texts() if "Traceback" in text]

    def value(self, expression):
        """The repr of an expression in the kernel."""
        wait_for_every_answer(self.page)
        script = f"""async expression => {{
            const {{kernel}} = {_PANEL}.sessionContext.session;
            const request = {{code: "", silent: true, user_expressions: {{expression}}}};
            const reply = await kernel.requestExecute(request).done;
            const result = reply.content.user_expressions.expression;
            return result.data?.["text/plain"] ?? result.evalue;
        }}"""
        return self.page.evaluate(script, expression)

    def command(self, name, **arguments):
        script = "async ([name, given]) => { await jupyterapp.commands.execute(name, given); }"
        self.page.evaluate(script, [name, arguments])

    def cell_count(self):
        return self.page.evaluate(f"{_PANEL}.model.cells.length")

    def reopened(self):
        """Save, and open a copy with a kernel of its own, which has none of the widgets. Gives its last output."""
        last = self.cell_count() - 1
        self.page.evaluate(f"{_PANEL}.context.save()")
        (self.folder / "copy.ipynb").write_bytes((self.folder / "widgets.ipynb").read_bytes())
        self._show("copy.ipynb")
        return Output(self.page, last)

    def restart(self):
        self.page.evaluate(f"{_PANEL}.sessionContext.restartKernel()")

    def tidy(self):
        """Close the copy, if it is open, and undo a change of width."""
        self.page.set_viewport_size(WIDE)
        if self.page.evaluate(f"{_PANEL}.context.path") == "copy.ipynb":
            self.page.evaluate(f"async () => {{ const p = {_PANEL}; await p.sessionContext.shutdown(); p.dispose(); }}")
            self._show("widgets.ipynb")

    def _show(self, path):
        self.command("docmanager:open", path=path)
        idle = f"{_PANEL}.sessionContext.kernelDisplayStatus == 'idle'"
        self.page.wait_for_function(f"{_PANEL}?.context?.path == '{path}' && {idle}")
        self.page.evaluate(_TRACK_MESSAGES)


class Output:
    """What a cell shows. Views and canvases go by the names that the panel gave them.

    Whatever acts or reads waits for the last action to end. `control`, `part` and `marked` only locate.
    """

    def __init__(self, page, cell):
        self.page = page
        self.root = page.locator(".jp-Notebook:visible .jp-CodeCell").nth(cell).locator(".jp-OutputArea")
        self.still, self.viewport = self.root.locator(".vyrelab-still"), self.root.locator(".vyrelab-viewport")

    def view(self, name):
        wait_for_every_answer(self.page)
        return expect(self.root.locator(f".vyrelab-{name}"))

    def control(self, label):
        return self.root.get_by_label(label, exact=True)

    def choose(self, label, option):
        wait_for_every_answer(self.page)
        self.control(label).select_option(label=option)

    def enter(self, label, text):
        wait_for_every_answer(self.page)
        self.control(label).fill(text)
        self.control(label).press("Enter")

    def press(self, name):
        wait_for_every_answer(self.page)
        self.root.get_by_role("button", name=name, exact=True).click()

    def part(self, key):
        """The shape on the canvas that has this key."""
        return self.viewport.locator(f'[data-key="{key}"]').first

    def marked(self, mark):
        return self.viewport.locator(f".{mark}:has([data-halo] > *)")

    def click(self, key, count=1):
        """Click a part where it is on top: on its label, or else in the middle of its line."""
        wait_for_every_answer(self.page)
        part = self.viewport.locator(f'[data-key="{key}"]').last
        middle = """part => {
            const line = part.querySelector("path"), box = part.getBoundingClientRect();
            const {x, y} = line?.getPointAtLength(line.getTotalLength() / 2).matrixTransform(line.getScreenCTM())
                ?? {x: box.x + box.width / 2, y: box.y + box.height / 2};
            const picture = part.ownerSVGElement.getBoundingClientRect();
            return {x: x - picture.x, y: y - picture.y};
        }"""
        self.viewport.locator("svg").click(position=part.evaluate(middle), click_count=count)

    def clipped(self):
        """The start of the text of whatever is cut off at the side. Only code and the canvas may scroll that way."""
        wait_for_every_answer(self.page)
        script = """root => [...root.querySelectorAll("div")]
            .filter(each => !each.closest(".vyrelab-canvas") && each.scrollWidth > each.clientWidth + 1)
            .filter(each => each.clientWidth && getComputedStyle(each).overflowX != "visible")
            .map(each => each.innerText.slice(0, 60))"""
        return self.root.evaluate(script)
