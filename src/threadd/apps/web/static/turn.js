// The page with all of one turn.

for (const fold of document.querySelectorAll("details")) fold.open = true;
