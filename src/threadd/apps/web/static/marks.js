// Marks the words that a search found, also where highlighting has split them.

export function mark(root, words) {
  if (!words.length) return;
  const nodes = [];
  const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    const node = walker.currentNode;
    if (!node.parentElement.closest("header, footer, .seq, .gist")) nodes.push(node);
  }
  const literal = (word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replace(/\s+/g, "\\s+");
  const longestFirst = words.toSorted((a, b) => b.length - a.length);
  const pattern = new RegExp(longestFirst.map(literal).join("|"), "gi");
  const text = nodes.map((node) => node.data).join("");
  const matches = [...text.matchAll(pattern)].slice(0, 500);

  // Work backwards, so that splitting a node shifts no offset that is still needed.
  let offset = text.length;
  for (const node of nodes.reverse()) {
    offset -= node.length;
    for (const match of matches.toReversed()) {
      const start = Math.max(match.index - offset, 0);
      const end = Math.min(match.index + match[0].length - offset, node.length);
      if (start < end) {
        const range = new Range();
        range.setStart(node, start);
        range.setEnd(node, end);
        range.surroundContents(document.createElement("mark"));
      }
    }
  }
}
