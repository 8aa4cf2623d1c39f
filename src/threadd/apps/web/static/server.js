// Gets HTML from the viewer's server, which has escaped all stored text in it.

// The Content-Security-Policy lets a string become HTML only through this Trusted Types policy.
const rules = { createHTML: (html) => html };
const policy = window.trustedTypes?.createPolicy("viewer", rules) ?? rules;

export function parse(html) {
  const template = document.createElement("template");
  template.innerHTML = policy.createHTML(html);
  return template.content;
}

export async function fetchText(address, signal) {
  const reply = await fetch(address, { signal });
  const text = await reply.text();
  if (!reply.ok) throw new Error(text);
  return text;
}

export async function fetchFragment(address, signal) {
  return parse(await fetchText(address, signal));
}
