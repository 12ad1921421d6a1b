// A box with a list of completions, for the canvas and for fields.

function element(name, attributes = {}, ...children) {
  const made = document.createElement(name);
  for (const [key, value] of Object.entries(attributes)) made.setAttribute(key, value);
  made.append(...children);
  return made;
}

// Python does the finding, as it knows the names that are not drawn. Given `enter`, the box also takes text that is on
// no list, and offers something when it is empty. With `guesses`, Enter takes the first completion.
function completion(model, placeholder, pick, enter = null, guesses = true) {
  const box = element("input", { type: "search", role: "combobox", placeholder, "aria-label": placeholder });
  Object.assign(box, { spellcheck: false, autocomplete: "off" });
  const list = element("div", { role: "listbox", tabindex: -1, hidden: "" });
  let answer = { text: null, found: [] }, active = 0, entered = false;
  const typed = () => box.value.trim();

  function open(shown) {
    list.hidden = !shown;
    box.setAttribute("aria-expanded", shown);
  }
  function choose(position) {
    if (!answer.found[position]) return;
    open(false);
    pick(answer.found[position][0], false);
  }
  function accept() {
    if (!enter || (!list.hidden && answer.found[active])) return choose(active);
    open(false);
    enter();
  }
  function show() {
    const options = answer.found.map(([, name], k) => {
      const option = element("div", { role: "option", "aria-selected": k === active }, name);
      option.onclick = () => choose(k);
      return option;
    });
    const note = !options.length ? "Nothing has that name." : options.length === answer.most && "Type more to see others.";
    list.replaceChildren(...options, ...(note ? [element("p", {}, note)] : []));
    open(guesses || options.length > 0);
    options[active]?.scrollIntoView({ block: "nearest" });
  }
  function ask() {
    answer = { text: null, found: [] };
    entered = false;
    if (typed() || enter) model.send({ find: typed() });
    else open(false);
  }

  model.on("msg:custom", (message) => {
    if (answer.text !== null || message.text !== typed() || !(entered || box.matches(":focus"))) return;
    [answer, active] = [message, guesses && typed() ? 0 : -1];
    show();
    if (entered) accept();
    entered = false;
  });
  box.oninput = box.onfocus = ask;
  box.onblur = () => open(false);
  list.onmousedown = (event) => {
    event.preventDefault(); // the box keeps the focus,
    event.stopPropagation(); // which the notebook would take
  };
  box.onkeydown = (event) => {
    const move = { ArrowDown: 1, ArrowUp: -1 }[event.key], count = answer.found.length;
    if (move && enter && list.hidden) ask();
    else if (move && count) {
      active = active < 0 && move < 0 ? count - 1 : (active + move + count) % count;
      show();
    } else if (event.key === "Enter" && !event.shiftKey) {
      if (answer.text === null) entered = true;
      else accept();
    } else if (event.key === "Escape" && !list.hidden) open(false);
    else return;
    event.preventDefault();
  };
  open(false);
  return [box, list];
}
