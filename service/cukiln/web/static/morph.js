// Changes a part of the page into a newer rendering of it, and keeps focus, typing and scrolling.

export function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.hasAttribute("data-keep") || old.isEqualNode(fresh)) return;
  const follows = old.hasAttribute("data-follow") && isAtEnd(old);
  copyAttributes(old, fresh);
  morphChildren(old, fresh);
  if (follows) old.scrollTop = old.scrollHeight;
}

export function followLogs(root) {
  for (const log of root.querySelectorAll("[data-follow]")) log.scrollTop = log.scrollHeight;
}

function morphChildren(old, fresh) {
  const children = [...fresh.childNodes];
  const wanted = new Set(children.map(idOf));
  for (const child of [...old.childNodes]) {
    if (idOf(child) && !wanted.has(idOf(child))) child.remove();
  }
  let next = old.firstChild;
  for (const child of children) {
    let match = next;
    // Only an element is looked for further on: taking a later text would drop those between.
    while (match && !isSame(match, child)) {
      match = child.nodeType === Node.ELEMENT_NODE ? match.nextSibling : null;
    }
    if (!match) {
      old.insertBefore(child, next);
      if (child.nodeType === Node.ELEMENT_NODE) followLogs(child);
      continue;
    }
    next = removeUntil(next, match).nextSibling;
    morph(match, child);
  }
  removeUntil(next, null);
}

function removeUntil(node, end) {
  while (node !== end) {
    const gone = node;
    node = node.nextSibling;
    gone.remove();
  }
  return end;
}

function copyAttributes(old, fresh) {
  const isUsers = (name) => name === "open";
  for (const { name } of [...old.attributes]) {
    if (!fresh.hasAttribute(name) && !isUsers(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value && !isUsers(name)) old.setAttribute(name, value);
  }
}

const idOf = (node) => node.getAttribute?.("id") ?? null;
const nameOf = (node) => node.getAttribute?.("name") ?? null;
const isSame = (a, b) => a.nodeName === b.nodeName && idOf(a) === idOf(b) && nameOf(a) === nameOf(b);
const isAtEnd = (box) => box.scrollHeight - box.scrollTop - box.clientHeight < 24;
