// Gets HTML from the viewer's server, which has escaped all stored text in it.

// The content policy lets a string become HTML through this alone.
const rules = { createHTML: (html) => html };
const policy = window.trustedTypes?.createPolicy("viewer", rules) ?? rules;

export function parse(html) {
  const template = document.createElement("template");
  template.innerHTML = policy.createHTML(html);
  return template.content;
}

export async function fetchFragment(address, signal) {
  const reply = await fetch(address, { signal });
  const text = await reply.text();
  if (!reply.ok) throw new Error(text);
  return parse(text);
}
