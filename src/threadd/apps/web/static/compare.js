// The page with two branches side by side.

import { Transcript } from "./transcript.js";

for (const root of document.querySelectorAll(".transcript")) new Transcript(root).extendOnScroll();
