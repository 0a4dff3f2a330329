// Building and updating elements. Text only ever becomes text nodes, so no name can be markup.

const nodes = (children) =>
  children
    .flat(Infinity)
    .filter((child) => child != null && child !== false && child !== "")
    .map((child) => (child instanceof Node ? child : new Text(child)));

/** `h("a", { href }, "text")`. The attributes are optional, and functions among them are handlers. */
export function h(tag, ...children) {
  const element = document.createElement(tag);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  element.handlers = {};
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element[name] = element.handlers[name] = value;
    else if (value != null && value !== false) set(element, name, value === true ? "" : value);
  }
  element.append(...nodes(children));
  return element;
}

function set(element, name, value) {
  // The content security policy refuses a style attribute, but allows the property.
  if (name === "style") element.style.cssText = value;
  else element.setAttribute(name, value);
}

/**
 * Make `parent` hold `children`, keeping the elements it can, and with them the reader's focus,
 * selection and scroll. Elements are matched by tag and `data-key`, in order.
 */
export function patch(parent, ...children) {
  const kind = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;
  const spare = Map.groupBy(parent.childNodes, kind);
  const pairs = nodes(children).map((fresh) => [spare.get(kind(fresh))?.shift(), fresh]);
  for (const unused of [...spare.values()].flat()) unused.remove();
  let place = parent.firstChild;
  for (const [old, fresh] of pairs) {
    if (old) update(old, fresh);
    if (old && old === place) place = place.nextSibling;
    else parent.insertBefore(old ?? fresh, place);
  }
}

function update(old, fresh) {
  if (old instanceof Text) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) set(old, name, value);
  }
  Object.assign(old, fresh.handlers);
  if (fresh.figure) old.figure = fresh.figure;
  else patch(old, [...fresh.childNodes]);
}

export function download(name, blob) {
  const href = URL.createObjectURL(blob);
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
