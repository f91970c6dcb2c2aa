// @ts-check
// Builds and updates elements. Strings only ever become text nodes or attribute
// values, so nothing that a user named is parsed as markup.

/** @typedef {Node | string | number | false | null | undefined} Leaf */
/** @typedef {Leaf | (Leaf | Leaf[])[]} Child */
/**
 * Attributes by name; false, null and undefined leave one out. A function is a
 * handler ("onclick"), "style" holds CSS properties, and "key" is the identity
 * by which render finds an element again.
 * @typedef {Record<string, string | number | boolean | null | undefined | ((event: never) => unknown) | Record<string, string>>} Props
 */

/** @type {WeakMap<Node, Props>} */
const propsOf = new WeakMap();

/**
 * @template {keyof HTMLElementTagNameMap} T
 * @param {T} tag
 * @param {Props} [props]
 * @param {...Child} children
 */
export function h(tag, props = {}, ...children) {
  return fill(document.createElement(tag), props, children);
}

/**
 * @template {keyof SVGElementTagNameMap} T
 * @param {T} tag
 * @param {Props} [props]
 * @param {...Child} children
 */
export function svg(tag, props = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), props, children);
}

/**
 * Makes parent's content equal to children, which must be newly built. Elements
 * that are there already stay, and with them focus, scroll and selection.
 * @param {Element} parent
 * @param {...Child} children
 */
export function render(parent, ...children) {
  reconcile(parent, toNodes(children));
}

/**
 * @template {HTMLElement | SVGElement} E
 * @param {E} element
 * @param {Props} props
 * @param {Child[]} children
 */
function fill(element, props, children) {
  setProps(element, props);
  for (const node of toNodes(children)) element.append(node);
  return element;
}

/** @param {Child[]} children */
function toNodes(children) {
  return children
    .flat(2)
    .filter((child) => child !== false && child != null && child !== "")
    .map((child) => (child instanceof Node ? child : document.createTextNode(String(child))));
}

/**
 * @param {HTMLElement | SVGElement} element
 * @param {Props} props
 */
function setProps(element, props) {
  const before = propsOf.get(element) ?? {};
  propsOf.set(element, props);
  for (const name of Object.keys({ ...before, ...props })) {
    const value = props[name];
    if (name === "key" || value === before[name]) continue;
    if (name.startsWith("on")) {
      Reflect.set(element, name, value || null);
    } else if (name === "style") {
      // The content security policy allows the object model, not the attribute.
      element.style.cssText = "";
      for (const [property, text] of Object.entries(value || {})) element.style.setProperty(property, text);
    } else if (value === false || value == null) {
      element.removeAttribute(name);
    } else {
      element.setAttribute(name, value === true ? "" : String(value));
    }
  }
}

/**
 * @param {Element} parent
 * @param {Node[]} wanted
 */
function reconcile(parent, wanted) {
  const unused = Map.groupBy(parent.childNodes, identity);
  const nodes = wanted.map((node) => {
    const old = unused.get(identity(node))?.shift();
    return old ? update(old, node) : node;
  });
  for (const node of [...unused.values()].flat()) node.remove();

  // Moving an element takes its focus away, so the others move around that one.
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next || node.contains(document.activeElement)) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/** @param {Node} node */
function identity(node) {
  return `${node.nodeName} ${propsOf.get(node)?.key ?? ""}`;
}

/**
 * @param {Node} old
 * @param {Node} fresh
 */
function update(old, fresh) {
  if (old === fresh) return old;
  if (old instanceof HTMLElement || old instanceof SVGElement) {
    setProps(old, propsOf.get(fresh) ?? {});
    reconcile(old, [...fresh.childNodes]);
  } else if (old.nodeValue !== fresh.nodeValue) {
    old.nodeValue = fresh.nodeValue;
  }
  return old;
}
