// Keeps the two threads that are chosen for comparing in the address, and in the links to the
// tree's other pages.

const chooser = document.querySelector(".chooser");

function withChoice(address) {
  const url = new URL(address);
  for (const [side, id] of new FormData(chooser)) url.searchParams.set(side, id);
  return url;
}

chooser?.addEventListener("change", () => {
  history.replaceState(null, "", withChoice(location.href));
  for (const link of document.querySelectorAll(".pager a")) link.href = withChoice(link.href);
});
