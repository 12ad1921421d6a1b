// The browser's half of canvas.py, after completion.js. The picture is an SVG in a box that scrolls, and zooming sets its size.

const LEAST_ZOOM = 0.02, MOST_ZOOM = 4, STEP = 1.25;
const READABLE = 0.8, ROOMY = 1.25; // the zooms between which a picture first appears
const DRAG = 4, PAN = 60, MARGIN = 24; // in pixels
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

function button(text, label, action) {
  const made = element("button", { type: "button", title: label, "aria-label": label }, text);
  made.onclick = action;
  return made;
}

const clamp = (value, least, most) => Math.max(least, Math.min(most, value));
const keyAt = (target) => target.closest("[data-key]")?.dataset.key;

class Viewport {
  constructor(label) {
    this.node = element("div", { class: "vyrelab-viewport", tabindex: 0, role: "application", "aria-label": label });
    this.zoom = null; // until the user chooses one
    this.cursor = null; // the key that the keyboard is on
    this.hasMovedOn = false; // by an arrow since the last pick, whose late answer must not pull the cursor back
    this.node.onblur = () => (this.hasMovedOn = false);
  }

  get svg() {
    return this.node.querySelector("svg");
  }

  get scale() {
    return this.zoom ?? clamp(this.fitting, READABLE, ROOMY);
  }

  // A key's first part is its shape, and any other its label.
  part(key) {
    return key == null ? null : this.node.querySelector(`[data-key="${CSS.escape(key)}"]`);
  }

  // The zoom that shows it all.
  get fitting() {
    const { width, height } = this.svg.viewBox.baseVal;
    return Math.min((this.node.offsetWidth - MARGIN) / width, (this.node.offsetHeight - MARGIN) / height);
  }

  // The picture may be laid out anew, so what the user last touched is kept where it was.
  draw({ svg, note, reveal }) {
    const before = this.part(this.cursor)?.getBoundingClientRect(), { scrollLeft, scrollTop } = this.node;
    const drawn = svg && new DOMParser().parseFromString(svg, "image/svg+xml").documentElement;
    this.node.replaceChildren(drawn || element("p", {}, note));
    this.resize();
    this.node.scrollTo(scrollLeft, scrollTop);
    const after = this.part(this.cursor)?.getBoundingClientRect();
    if (before && after) this.node.scrollBy(after.x - before.x, after.y - before.y);
    const wanted = this.hasMovedOn ? null : reveal;
    this.point(wanted ?? this.cursor);
    this.reveal(wanted);
  }

  resize() {
    if (!this.svg) return;
    const { width, height } = this.svg.viewBox.baseVal, { scale } = this;
    Object.assign(this.svg.style, { width: `${width * scale}px`, height: `${height * scale}px` });
  }

  // The point under `at`, by default the middle, stays where it is.
  zoomTo(zoom, at) {
    if (!this.svg) return;
    const frame = this.node.getBoundingClientRect(), before = this.svg.getBoundingClientRect();
    const x = at?.clientX ?? frame.x + frame.width / 2, y = at?.clientY ?? frame.y + frame.height / 2;
    this.zoom = clamp(zoom(), LEAST_ZOOM, MOST_ZOOM);
    this.resize();
    const after = this.svg.getBoundingClientRect(), ratio = after.width / before.width;
    this.node.scrollBy(after.x + (x - before.x) * ratio - x, after.y + (y - before.y) * ratio - y);
  }

  zoomBy(factor, at) {
    this.zoomTo(() => this.scale * factor, at);
  }

  fit() {
    this.zoomTo(() => Math.min(ROOMY, this.fitting));
  }

  // Not scrollIntoView, which would move the notebook too. Of a large part, its label is what must be seen.
  reveal(key) {
    const parts = key == null ? [] : [...this.node.querySelectorAll(`[data-key="${CSS.escape(key)}"]`)];
    if (!parts.length) return;
    const frame = this.node.getBoundingClientRect(), whole = parts[0].getBoundingClientRect();
    const fits = whole.width < frame.width && whole.height < frame.height;
    const box = fits ? whole : parts.at(-1).getBoundingClientRect();
    const shift = (from, to, start, end) =>
      (from >= start && to <= end) || (from < start && to > end) ? 0 : (from + to - start - end) / 2;
    const right = frame.left + this.node.clientWidth, bottom = frame.top + this.node.clientHeight;
    this.node.scrollBy(shift(box.left, box.right, frame.left, right), shift(box.top, box.bottom, frame.top, bottom));
  }

  point(key) {
    this.part(this.cursor)?.classList.remove("cursor");
    this.cursor = key;
    this.part(key)?.classList.add("cursor");
  }

  // Up and down go through the parts by rows, and left and right by columns, so that either pair reaches them all.
  step([dx, dy]) {
    const places = new Map();
    for (const part of this.node.querySelectorAll("[data-key]")) {
      const { x, y } = part.getBBox();
      if (!places.has(part.dataset.key)) places.set(part.dataset.key, dy ? [y, x] : [x, y]);
    }
    const keys = [...places].sort(([, a], [, b]) => a[0] - b[0] || a[1] - b[1]).map(([key]) => key);
    const now = keys.indexOf(this.cursor);
    this.hasMovedOn = true;
    this.point(keys[now < 0 ? 0 : clamp(now + dx + dy, 0, keys.length - 1)]);
    this.reveal(this.cursor);
  }
}

function listenToPointer(view, pick) {
  const { node } = view;
  let press = null, clicked;
  node.onpointerdown = (event) => {
    const onScrollbar = event.target === node && (event.offsetX > node.clientWidth || event.offsetY > node.clientHeight);
    press = event.button || onScrollbar ? null : { x: event.x, y: event.y, key: keyAt(event.target), moved: false };
  };
  node.onpointermove = (event) => {
    if (!press || !event.buttons || event.pointerType === "touch") return; // a finger scrolls by itself
    if (!press.moved && Math.hypot(event.x - press.x, event.y - press.y) < DRAG) return;
    node.setPointerCapture(event.pointerId);
    node.scrollBy(press.x - event.x, press.y - event.y);
    press = { x: event.x, y: event.y, moved: true };
  };
  // Not click, which is lost if the picture is redrawn under the button. A second click means the first one's part.
  node.onmouseup = (event) => {
    if (press && !press.moved && event.detail <= 2) {
      if (event.detail < 2) clicked = press.key;
      if (clicked) pick(clicked, event.detail === 2);
    }
    press = null;
  };
  node.addEventListener("wheel", (event) => {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    view.zoomBy(Math.exp(-clamp(event.deltaY, -30, 30) / 120), event);
  }, { passive: false });
}

function listenToKeys(view, pick, searchBox, announce) {
  const act = (twice) => view.part(view.cursor) && pick(view.cursor, twice);
  const actions = {
    Enter: () => act(false),
    " ": () => act(true),
    "+": () => view.zoomBy(STEP),
    "=": () => view.zoomBy(STEP),
    "-": () => view.zoomBy(1 / STEP),
    0: () => view.fit(),
    "/": () => searchBox.focus(),
  };
  view.node.onkeydown = (event) => {
    const arrow = ARROWS[event.key];
    if (event.ctrlKey || event.metaKey || event.altKey || (event.shiftKey && event.key === "Enter")) return;
    if (arrow && event.shiftKey) view.node.scrollBy(arrow[0] * PAN, arrow[1] * PAN);
    else if (arrow) {
      view.step(arrow);
      const part = view.part(view.cursor);
      announce((part?.querySelector("title") ?? part)?.textContent ?? "");
    } else if (Object.hasOwn(actions, event.key)) actions[event.key]();
    else return;
    event.preventDefault();
  };
}

function toggleFullScreen(el) {
  if (document.fullscreenElement) document.exitFullscreen();
  else (el.closest(".vyrelab-panel") ?? el).requestFullscreen();
}

function render({ model, el }) {
  const words = model.get("_words"), view = new Viewport(words.label);
  const pick = (key, twice) => {
    view.hasMovedOn = false;
    view.point(key);
    model.send({ pick: key, twice });
  };
  const [box, list] = completion(model, words.placeholder, pick);
  const forPointer = [`Click to ${words.once}`, words.twice && `double-click to ${words.twice}`, "drag to pan", "Ctrl+wheel to zoom"];
  const forKeys = ["Arrows move", `Enter to ${words.once}`, words.twice && `Space to ${words.twice}`, "+ - 0 zoom", "/ finds"];
  const help = (kind, parts) => element("div", { class: `vyrelab-help ${kind}` }, parts.filter(Boolean).join(" · "));
  const spoken = element("div", { class: "vyrelab-spoken", "aria-live": "polite" });
  const tools = element("div", { class: "vyrelab-tools" }, box, list,
    button("−", "Zoom out", () => view.zoomBy(1 / STEP)),
    button("+", "Zoom in", () => view.zoomBy(STEP)),
    button("Fit", "Fit", () => view.fit()),
    ...(document.fullscreenEnabled ? [button("⤢", "Full screen", () => toggleFullScreen(el))] : []));
  el.append(tools, view.node, help("pointer", forPointer), help("keys", forKeys), spoken);
  listenToPointer(view, pick);
  listenToKeys(view, pick, box, (text) => (spoken.textContent = text));

  const draw = () => view.draw(model.get("_picture"));
  model.on("change:_picture", draw);
  draw();
  // It has no size until it is attached.
  const sizes = new ResizeObserver(() => {
    view.resize();
    view.reveal(view.cursor);
  });
  sizes.observe(view.node, { box: "border-box" });
  return () => sizes.disconnect();
}

export default { render };
