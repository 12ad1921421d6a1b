// What a panel needs of the browser, though it shows nothing.

// Saving, running the cell and the application's own chords stay the notebook's. Every other key is the control's.
function isTheNotebooks(event) {
  const command = event.ctrlKey || event.metaKey;
  if (event.key === "Enter") return command || event.shiftKey;
  return command && (event.shiftKey || event.key === "s");
}

function fitTables(panel) {
  for (const table of panel.querySelectorAll(".vyrelab table")) {
    const names = [...table.tHead.rows[0].cells].map((cell) => cell.textContent);
    for (const cell of table.querySelectorAll("td")) cell.dataset.column = names[cell.cellIndex];
    table.className = "";
    for (const remedy of ["tight", "stacked"]) {
      if (table.offsetWidth > table.parentElement.clientWidth + 1) table.className = remedy;
    }
  }
}

// Calls back when the panel's content or its width changes. The panel is not known until `el` is attached.
function watch(el, callback) {
  const changed = (records) => {
    const panel = el.closest(".vyrelab-panel");
    if (!panel) return;
    for (const { target } of records) { // new details are read from their top
      if (target.matches(".vyrelab-details > * > .widget-html-content")) target.closest(".vyrelab-details").scrollTop = 0;
    }
    contents.observe(panel, { childList: true, subtree: true });
    callback(panel);
  };
  const contents = new MutationObserver(changed);
  const width = new ResizeObserver(() => requestAnimationFrame(() => changed([])));
  width.observe(el);
  return () => [contents, width].forEach((observer) => observer.disconnect());
}

function render({ model, el }) {
  const still = CSS.escape(model.get("still"));
  const style = document.createElement("style");
  // In JupyterLab, only the still below it: a copy of the notebook may be open too.
  const below = `.jp-OutputArea-child:has(.vyrelab-panel:not(.jupyter-widgets-disconnected)) + :has(.${still})`;
  style.textContent = `${below}, .${still}:not(.jp-OutputArea *) { display: none !important; }`;
  el.append(style);

  // JupyterLab looks for this attribute as a key goes down. Other front ends listen for the key to bubble up.
  function guard(event) {
    const panel = el.closest(".vyrelab-panel");
    if (!panel?.contains(event.target)) return;
    if (panel.toggleAttribute("data-lm-suppress-shortcuts", !isTheNotebooks(event))) {
      panel.addEventListener("keydown", (each) => each === event && each.stopPropagation(), { once: true });
    }
  }
  window.addEventListener("keydown", guard, true);
  const unwatch = watch(el, (panel) => {
    panel.tabIndex = -1; // so that a click on its text gives it the keys, and not the cell
    fitTables(panel);
  });
  return () => {
    window.removeEventListener("keydown", guard, true);
    unwatch();
  };
}

export default { render };
