// Has the AI SDK hold chats with a scripted model. Prints each chat's UIMessages, and the messages
// that the SDK itself makes of them for a model. Node reads this from standard input, in the folder
// of the TypeScript client, where the SDK is installed.
import * as ai from "ai";
import { MockLanguageModelV4 } from "ai/test";

const PNG =
  "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGOoBwAAgQCA05RTSgAAAABJRU5ErkJggg==";
const usage = { inputTokens: { total: 9 }, outputTokens: { total: 3 } };
const inputSchema = ai.jsonSchema({ type: "object" });
const steering = ai.experimental_createSteering();
const tools = {
  tide: ai.tool({ inputSchema, execute: () => ({ name: "Newlyn", high: "06:12", metres: 5.25 }) }),
  "sea-state": ai.tool({ inputSchema, execute: () => "calm" }),
  radar: ai.tool({ inputSchema, execute: () => Promise.reject(new Error("The radar is down.")) }),
  almanac: ai.dynamicTool({ inputSchema, execute: () => ["neap", "spring"] }),
  book: ai.tool({ inputSchema, execute: () => "Berth 7 is booked." }),
  locate: ai.tool({ inputSchema }),
  sound: ai.tool({
    inputSchema,
    async *execute() {
      yield "sounding";
      yield "four fathoms";
    },
  }),
  wait: ai.tool({
    inputSchema,
    execute() {
      const photo = { type: "file", mediaType: "image/png", data: PNG };
      steering.steer({ role: "user", content: [{ type: "text", text: "Try Falmouth." }, photo] });
      return "waited";
    },
  }),
};

let count = 0;
const generateId = () => `id${++count}`;

function streamed(type, delta, providerMetadata) {
  const id = generateId();
  return [
    { type: `${type}-start`, id },
    { type: `${type}-delta`, id, delta },
    { type: `${type}-end`, id, providerMetadata },
  ];
}
const say = (text) => streamed("text", text);
const think = (text, providerMetadata) => streamed("reasoning", text, providerMetadata);
const call = (toolName, input = "{}", more = {}) => [
  { type: "tool-call", toolCallId: `call_${generateId()}`, toolName, input, ...more },
];
const user = (text, ...parts) => ({
  id: generateId(),
  role: "user",
  parts: [{ type: "text", text }, ...parts],
});

/** Every state of the reply to these messages, as `useChat` would see it. */
async function states(messages, steps, { data = [], ...options } = {}) {
  const doStream = steps.map((step) => {
    const unified = step.flat().some(({ type }) => type === "tool-call") ? "tool-calls" : "stop";
    const chunks = [...step.flat(), { type: "finish", finishReason: { unified }, usage }];
    return { stream: ai.simulateReadableStream({ chunks, initialDelayInMs: null }) };
  });
  const result = ai.streamText({
    model: new MockLanguageModelV4({ doStream }),
    messages: await ai.convertToModelMessages(messages),
    allowSystemInMessages: true,
    // By default the SDK downloads each file that is given by its address.
    experimental_download: async (files) => files.map(() => null),
    tools,
    toolApproval: { book: "user-approval" },
    stopWhen: ai.stepCountIs(steps.length),
    _internal: { generateId },
    ...options,
  });
  const stream = ai.createUIMessageStream({
    originalMessages: messages,
    generateId,
    execute({ writer }) {
      for (const chunk of [{ type: "start" }, ...data]) writer.write(chunk);
      const onError = (error) => error.message ?? error;
      writer.merge(result.toUIMessageStream({ sendStart: false, sendSources: true, onError }));
    },
  });
  const last = messages.at(-1);
  const message = last.role === "assistant" ? structuredClone(last) : undefined;
  const seen = [];
  for await (const state of ai.readUIMessageStream({ stream, message })) seen.push(state);
  return seen;
}
const reply = async (...given) => (await states(...given)).at(-1);

/** Ask, and keep the reply's last state, or the first in which some part is as wanted. */
async function exchange(steps, { until, ...options } = {}) {
  const question = user("When is high tide?");
  const seen = await states([question], steps, options);
  return [question, until ? seen.find(({ parts }) => parts.some(until)) : seen.at(-1)];
}

const chats = {};
const opening = [
  { id: generateId(), role: "system", parts: [{ type: "text", text: "Be brief." }] },
  user(
    "When is high tide?",
    { type: "file", mediaType: "image/png", url: `data:image/png;base64,${PNG}` },
    { type: "file", mediaType: "application/pdf", filename: "a.pdf", url: "https://files.invalid/a" },
  ),
];
const source = { type: "source", sourceType: "url", id: "s1", url: "https://tides.invalid/" };
const paper = { type: "source", sourceType: "document", id: "s2", mediaType: "text/plain" };
chats.steps = [
  ...opening,
  await reply(
    opening,
    [
      [
        think("Ponder the harbour.", { anthropic: { signature: "c2lnbmVk" } }),
        think("", { anthropic: { redactedData: "aGlkZGVu" } }),
        call("tide", '{"port":"Newlyn"}'),
        call("sea-state"),
        say("Let me look."),
      ],
      [call("radar"), call("almanac")],
      [say("It is done at 06:12."), [source, { ...paper, title: "Tide tables" }]],
    ],
    {
      data: [
        { type: "data-chart", id: "c1", data: { name: "Penzance", peaks: [61207] } },
        { type: "data-text_delta", data: "A note." },
      ],
    },
  ),
  user("Thanks."),
];

const signed = { providerMetadata: { google: { thoughtSignature: "Z2VtaW5p" } } };
chats.gemini = await exchange([[call("tide", "{}", signed), call("sea-state")], [say("At 06:12.")]]);
chats.unparsed = await exchange([[call("tide", '{"port":')], [say("Sorry.")]]);
chats.browser = await exchange([[call("tide"), call("locate")]]);
chats.preliminary = await exchange([[call("sound")]], { until: (part) => part.preliminary });
chats.streaming = await exchange(
  [[say("Looking."), [{ type: "tool-input-start", id: "call_cut", toolName: "tide" }]]],
  { until: (part) => part.state === "input-streaming" },
);
chats.steered = await exchange([[call("wait")], [say("At Falmouth, 06:40.")]], {
  experimental_steering: steering,
});
const [search] = call("web_search", '{"query":"tides"}', { providerExecuted: true, dynamic: true });
const found = { ...search, type: "tool-result", result: [{ title: "Tides" }] };
chats.provider = await exchange([[[search, found], say("At 06:12.")]]);

chats.requested = await exchange([[say("I will book."), call("book", '{"berth":7}')]]);
for (const [name, answer] of [
  ["approved", { approved: true }],
  ["denied", { approved: false, reason: "Too dear." }],
]) {
  const answered = structuredClone(chats.requested);
  const part = answered[1].parts.at(-1);
  Object.assign(part, { state: "approval-responded", approval: { ...part.approval, ...answer } });
  chats[name] = answered;
  chats[`${name} and continued`] = [answered[0], await reply(answered, [[say("As you wish.")]])];
}

const printed = {};
for (const [name, messages] of Object.entries(chats)) {
  await ai.validateUIMessages({ messages });
  printed[name] = { messages, converted: await ai.convertToModelMessages(messages) };
}
console.log(JSON.stringify(printed));
