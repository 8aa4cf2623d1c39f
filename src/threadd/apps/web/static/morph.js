// Makes an element's content like another's, changing only what differs. So whatever the reader
// has unfolded, selected or focused there stays so.

const keyOf = (node) => node.id || node.dataset?.seq;
const isLike = (old, fresh) => old.nodeName === fresh.nodeName && keyOf(old) === keyOf(fresh);

export function morph(parent, source) {
  const wanted = [...source.childNodes];
  const keys = new Set(wanted.map(keyOf));
  for (const old of [...parent.children]) if (keyOf(old) && !keys.has(keyOf(old))) old.remove();
  let old = parent.firstChild;
  for (const fresh of wanted) {
    // The white space around a removed element must not hide the next one.
    while (keyOf(fresh) && old && !(old instanceof Element)) old = removeAndAdvance(old);
    if (old && isLike(old, fresh)) {
      update(old, fresh);
      old = old.nextSibling;
    } else {
      parent.insertBefore(fresh, old);
    }
  }
  while (old) old = removeAndAdvance(old);
}

function removeAndAdvance(node) {
  const next = node.nextSibling;
  node.remove();
  return next;
}

function update(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old instanceof Text) {
    if (fresh.data.startsWith(old.data)) old.appendData(fresh.data.slice(old.length));
    else old.data = fresh.data;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  morph(old, fresh);
}
