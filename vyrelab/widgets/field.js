// The browser's half of field.py. It follows completion.js.

function render({ model, el }) {
  const { label, guesses } = model.get("_words");
  let edited = false; // since the last entry. Python's answer to that one must not overwrite the next.
  const send = (message) => {
    edited = false;
    model.send(message);
  };
  const refused = () => model.get("_shown").reason.length > 0;
  const enter = () => (edited || refused()) && send({ enter: box.value });
  const insert = (text) => {
    box.value = text;
    edited = true;
  };
  const [box, list] = completion(model, label, guesses ? (pick) => send({ pick }) : insert, enter, guesses);
  const chips = element("div", { class: "vyrelab-chips" });
  const reason = element("div", { class: "vyrelab-reason tex2jax_ignore mathjax_ignore", role: "alert" });
  const name = element("span", { "aria-hidden": true }, label);
  name.onclick = () => box.focus();
  el.append(element("div", { class: "vyrelab-entry" }, name, element("div", { class: "vyrelab-tools" }, box, list), chips), reason);

  box.addEventListener("input", () => (edited = true));
  box.addEventListener("focus", () => guesses && !refused() && box.select());
  box.addEventListener("blur", () => edited && document.hasFocus() && enter());
  box.addEventListener("keydown", (event) => {
    if (event.key !== "Escape" || event.defaultPrevented) return;
    event.preventDefault();
    send({ cancel: true });
  });

  function chip([text, colour, on], position) {
    const made = element("button", { type: "button" }, text);
    if (colour) {
      made.setAttribute("aria-pressed", on);
      made.style.setProperty("--colour", colour);
    }
    made.onclick = () => send({ chip: position });
    return made;
  }
  function show() {
    const shown = model.get("_shown"), focused = [...chips.children].indexOf(document.activeElement);
    if (!edited) box.value = shown.text;
    box.placeholder = shown.placeholder;
    box.setAttribute("aria-invalid", refused());
    chips.replaceChildren(...shown.chips.map(chip));
    if (focused >= 0) (chips.children[focused] ?? chips.lastChild).focus();
    // An indented line is the entry, or a pointer into it, and must not wrap.
    const line = (text) => (text.startsWith("    ") ? element("pre", {}, text.slice(4)) : element("div", {}, text));
    reason.replaceChildren(...shown.reason.map(line));
  }
  model.on("change:_shown", show);
  show();
}

export default { render };
