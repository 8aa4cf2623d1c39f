// A chat whose replies outlive a reload, and show in every tab.
//
//     threadd serve --http 127.0.0.1:7080 --cors-origin http://127.0.0.1:3000
//     node dist/examples/chat/main.js

import { setTimeout } from "node:timers/promises";

import { standIn } from "./model.js";
import { listen } from "./server.js";

// Put any model of the AI SDK in its place.
const model = standIn(() => setTimeout(600));
await listen(3000, model);
