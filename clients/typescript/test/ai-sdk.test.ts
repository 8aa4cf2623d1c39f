// tests/languages/test_ai_sdk.py runs this against a daemon.

import assert from "node:assert/strict";
import { after, test } from "node:test";

import * as ai from "ai";
import { annotationsOf, connect, InvalidInput, NotFound, text, textOf, v1 } from "threadd";
import { ChatStore, type ChatStoreOptions } from "threadd/ai-sdk";

import { DraftWriter } from "../src/ai-sdk/drafts.js";
import { App, begin, call, end, gate, more, plain, say, textsOf, until } from "./chats.js";

const db = await connect();
// While a model is silent, only a server's socket would keep Node running.
const alive = setInterval(() => {}, 60_000);
after(() => db.close().finally(() => clearInterval(alive)));

const newApp = (options?: ChatStoreOptions) => new App(new ChatStore(db, options));
const shows = (tab: { messages: ai.UIMessage[] }, words: string) =>
  until(() => textsOf(tab.messages).at(-1)?.includes(words));
const lastTool = (tab: { messages: ai.UIMessage[] }) =>
  tab.messages.at(-1)!.parts.findLast(ai.isToolUIPart)!;

async function overHttp(threadId: string) {
  const { http } = await db.call(v1.StoreService.method.stats, {});
  return { address: http, token: (await db.mintToken({ threadId, access: "write" })).secret };
}

async function versionsOf(app: App): Promise<string[][]> {
  const versions = await app.chats.versions(app.id);
  return Promise.all(versions.map(async ({ id }) => textsOf((await app.chats.load(id)).messages)));
}

async function agree(app: App, ...tabs: { messages: ai.UIMessage[]; error?: Error }[]) {
  const stored = await app.stored();
  for (const { messages, error } of tabs) {
    assert.ifError(error);
    assert.deepEqual(plain(messages), stored);
  }
}

/** Scripts the start of a reply with every kind of part. */
function scriptEverything(app: App): void {
  const providerMetadata = { acme: { signature: "s" } };
  app.extras = [
    { type: "data-progress", id: "p", data: 1 },
    { type: "data-notice", data: "passing", transient: true },
    { type: "data-progress", id: "p", data: 2 },
    { type: "source-document", sourceId: "d", mediaType: "text/plain", title: "Tables" },
    { type: "file", url: "data:image/png;base64,AAAA", mediaType: "image/png" },
  ];
  app.steps.push([
    { type: "reasoning-start", id: "r" },
    { type: "reasoning-delta", id: "r", delta: "Hm." },
    { type: "reasoning-delta", id: "r", delta: "", providerMetadata },
    { type: "reasoning-end", id: "r" },
    [begin("a"), begin("b"), more("\ud83c", "a"), more("B", "b"), more("\udf0a", "a")],
    [more("A", "a"), end("a"), end("b")],
    { type: "source", sourceType: "url", id: "u", url: "https://example.com/" },
    ...(["tide", "radar", "almanac"] as const).map(call),
  ]);
}

test("a reply is saved as the browser has it, and resumed from its start", async () => {
  const [app, { opened, open }] = [newApp(), gate()];
  scriptEverything(app);
  app.steps.push([begin(), more("High"), opened, more(" tide"), end()]);
  const [first, late] = [await app.tab(), await app.tab()];
  const sent = first.sendMessage({ text: "When?" });
  await shows(first, "High");
  const second = await app.tab();
  const resumed = second.resumeStream();
  await shows(second, "High");
  assert.deepEqual(plain(second.messages), plain(first.messages));
  assert.equal((await app.stored()).length, 1);
  open();
  await Promise.all([sent, resumed]);
  await agree(app, first, second);
  assert.deepEqual(textsOf(first.messages), ["When?", "🌊ABHigh tide"]);
  assert.equal(new Set(first.messages[1]!.parts.map(({ type }) => type)).size, 10);

  // This tab loaded before the reply was saved, and resumes only after.
  await late.resumeStream();
  assert.deepEqual(plain(late.lastMessage), plain(first.lastMessage));
  assert.equal(await app.chats.resume(app.id), null);
  assert.equal(await app.chats.resume(app.id, await app.chats.load(app.id)), null);
});

test("the daemon and its other watchers understand a reply", async () => {
  const app = newApp();
  const chat = await app.chats.open(app.id);
  const events = await chat.watch();
  app.steps.push([call("tide")], [say("Quokkas surf at dawn")]);
  await (await app.tab()).sendMessage({ text: "When?" });
  let drafted = "";
  for await (const { kind } of events) {
    if (kind.case === "draftEnded") break;
    for (const { kind: delta } of kind.case === "draftGrew" ? kind.value.deltas : []) {
      if (delta.case === "text") drafted += delta.value;
      if (delta.case === "toolCall") drafted += delta.value.name + delta.value.arguments;
    }
  }
  assert.equal(drafted, 'tide{"harbour":"Newlyn"}Quokkas surf at dawn');
  const [, reply] = await chat.turns().all();
  const { inputTokens, cacheReadTokens, outputTokens } = reply!.usage!;
  assert.deepEqual(
    [reply!.provider, reply!.model, inputTokens, cacheReadTokens, outputTokens],
    ["acme", "small", 20n, 40n, 10n],
  );
  assert.match(textOf(reply!), /06:12.*Quokkas/s);
  assert.equal((await db.search({ query: "quokka" }).all())[0]?.thread?.id, app.id);
});

test("a reply is finished and saved after its browser has gone", async () => {
  const pending: Promise<void>[] = [];
  const [app, { opened, open }] = [newApp({ waitUntil: (work) => pending.push(work) }), gate()];
  app.steps.push([begin(), more("High"), opened, more(" tide"), end()], [say("Yes")]);
  const tab = await app.tab();
  void tab.sendMessage({ text: "When?" });
  await shows(tab, "High");
  await tab.stop();
  open();
  await Promise.all(pending);
  assert.deepEqual(textsOf(await app.stored()), ["When?", "High tide"]);
  await tab.sendMessage({ text: "Sure?" }); // with its own, shorter copy of the reply
  assert.deepEqual(textsOf(await app.stored()), ["When?", "High tide", "Sure?", "Yes"]);
  assert.deepEqual(await versionsOf(app), []);
});

for (const lastOnly of [false, true]) {
  const sending = lastOnly ? "only the last message" : "the whole chat";

  test(`a message is continued after a tool's result and an approval, sending ${sending}`, async () => {
    const [app, { opened, open }] = [newApp(), gate()];
    const chat = db.thread(app.id);
    scriptEverything(app);
    app.steps.push([call("locate")], [call("book"), call("book")]);
    app.steps.push([begin(), more("Booked"), opened, more(" one"), end()]);
    const tab = await app.tab({ lastOnly });
    await tab.sendMessage({ text: "Book a berth" });
    const { id } = tab.lastMessage!;
    await chat.annotate(id, "rating", 1);
    await chat.append({ role: "event", metadata: { audit: "seen" } });

    await tab.addToolOutput({
      tool: "locate",
      toolCallId: lastTool(tab).toolCallId,
      output: "Bay",
    });
    await tab.sendMessage();
    await agree(app, tab);
    const asked = tab.lastMessage!.parts.filter(ai.isToolUIPart).slice(-2);
    await tab.addToolApprovalResponse({ id: asked[0]!.approval!.id, approved: true });
    await tab.addToolApprovalResponse({
      id: asked[1]!.approval!.id,
      approved: false,
      reason: "No",
    });
    const sent = tab.sendMessage();
    await shows(tab, "Booked");

    const ran: string[] = [];
    const second = await app.tab({
      onToolCall: ({ toolCall }) => void ran.push(toolCall.toolName),
    });
    const resumed = second.resumeStream();
    await shows(second, "Booked");
    open();
    await Promise.all([sent, resumed]);
    await agree(app, tab, second);
    assert.ok(!ran.includes("locate"), "a tool that has run is not run again");

    const states = tab.lastMessage!.parts.filter(ai.isToolUIPart).map(({ state }) => state);
    assert.deepEqual(states.slice(-3), ["output-available", "output-available", "output-denied"]);
    const { turns } = await chat.read();
    assert.deepEqual(turns.map(({ role }) => role).join(), "user,assistant,event");
    assert.deepEqual([turns[1]!.id, annotationsOf(turns[1]!)], [id, { rating: 1 }]);
    assert.equal((await chat.info()).usage!.outputTokens, 20n);
    assert.deepEqual(await versionsOf(app), []);
  });

  test(`an edit and a regeneration keep what they replace, sending ${sending}`, async () => {
    const app = newApp();
    app.steps.push(...["A", "B", "C", "D"].map((words) => [say(words)]));
    const tab = await app.tab({ lastOnly });
    await tab.sendMessage({ text: "one" });
    await tab.sendMessage({ text: "two" });
    await tab.regenerate();
    await agree(app, tab);
    await tab.sendMessage({ text: "uno", messageId: tab.messages[0]!.id });
    await agree(app, tab);
    assert.deepEqual(textsOf(tab.messages), ["uno", "D"]);
    assert.deepEqual(await versionsOf(app), [
      ["one", "A", "two", "B"],
      ["one", "A", "two", "C"],
    ]);
    assert.equal(app.model.doStreamCalls[3]!.prompt.length, 1);

    const versions = await app.chats.versions(app.id);
    assert.ok(versions.every(({ archived }) => archived));
    assert.deepEqual(
      [await app.chats.delete(app.id), await app.chats.delete(app.id)],
      [true, false],
    );
    for (const { id } of versions) await assert.rejects(db.get(id), NotFound);
  });
}

test("an approval in an earlier message continues that message", async () => {
  const app = newApp();
  app.steps.push([call("book")], [say("Waiting")]);
  const tab = await app.tab();
  await tab.sendMessage({ text: "Book" });
  const { id } = lastTool(tab).approval!;
  await tab.sendMessage({ text: "Hello?" });
  await tab.addToolApprovalResponse({ id, approved: true });
  const { toolCallId } = tab.messages[1]!.parts.find(ai.isToolUIPart)!;
  app.generate = () =>
    ai.createUIMessageStream({
      execute: ({ writer }) =>
        writer.write({ type: "tool-output-available", toolCallId, output: 7 }),
    });
  await tab.sendMessage();
  await agree(app, tab);
  assert.equal(tab.messages[1]!.parts.find(ai.isToolUIPart)!.output, 7);
  assert.deepEqual(await versionsOf(app), []);
});

test("a tab that is behind loses no one's messages", async () => {
  const app = newApp();
  app.steps.push([say("A")], [say("B")]);
  const [first, second] = [await app.tab(), await app.tab()];
  await first.sendMessage({ text: "one" });
  await second.sendMessage({ text: "two" });
  await agree(app, second);
  assert.deepEqual(await versionsOf(app), [["one", "A"]]);
});

test("stopping aborts the model, and keeps the reply so far", async () => {
  const app = newApp();
  app.steps.push([begin(), more("High"), gate().opened]);
  const tab = await app.tab();
  const sent = tab.sendMessage({ text: "When?" });
  await shows(tab, "High");
  const second = await app.tab();
  const resumed = second.resumeStream();
  await shows(second, "High");
  await app.chats.stop(app.id);
  await Promise.all([sent, resumed]);
  await agree(app, tab, second);
  assert.ok(app.model.doStreamCalls[0]!.abortSignal!.aborted);
  assert.ok(!(await db.thread(app.id).info()).isRunning);
});

test("a new message stops the reply that is being written", async () => {
  const app = newApp();
  app.steps.push([begin(), more("High"), gate().opened], [say("Fine")]);
  const first = await app.tab();
  void first.sendMessage({ text: "When?" });
  await shows(first, "High");
  const second = await app.tab({ lastOnly: true });
  void second.resumeStream();
  await shows(second, "High");
  await second.stop();
  await second.sendMessage({ text: "Never mind" });
  assert.deepEqual(textsOf(await app.stored()), ["When?", "High", "Never mind", "Fine"]);
});

test("a failure keeps the question and the reply so far, and hides its cause", async () => {
  const app = newApp({ onError: (error) => (error instanceof RangeError ? "Sorry" : "?") });
  const idle = () => until(async () => !(await db.thread(app.id).info()).isRunning);
  app.steps.push([begin(), more("High"), new Error("sk-secret")]);
  const tab = await app.tab();
  await tab.sendMessage({ text: "When?" });
  assert.equal(tab.error?.message, "An error occurred.");
  await idle();
  const { generate } = app;
  app.generate = () => {
    throw new RangeError("sk-secret");
  };
  await tab.sendMessage({ text: "Well?" });
  assert.equal(tab.error?.message, "Sorry");
  await idle();
  app.generate = generate;
  app.steps.push([say("Now")]);
  await tab.sendMessage({ text: "Again" });
  assert.deepEqual(textsOf(await app.stored()), ["When?", "High", "Well?", "Again", "Now"]);
});

test("a page follows a reply in the daemon, over a connection that breaks", async () => {
  const [app, { opened, open }] = [newApp(), gate()];
  app.steps.push([begin(), more("High"), opened, more(" tide"), end()]);
  const first = await app.tab();
  const sent = first.sendMessage({ text: "When?" });
  await shows(first, "High");
  const watches: AbortController[] = [];
  await using page = await connect({
    ...(await overHttp(app.id)),
    fetch(url, init) {
      if (!String(url).endsWith("/Watch")) return fetch(url, init);
      watches.push(new AbortController());
      return fetch(url, { ...init, signal: watches.at(-1)!.signal });
    },
  });
  const second = await new App(new ChatStore(page), app.id).tab();
  const resumed = second.resumeStream();
  await shows(second, "High");
  watches[0]!.abort();
  await until(() => watches[1]);
  open();
  await Promise.all([sent, resumed]);
  await agree(app, first, second);
  watches[1]!.abort();
});

test("when a server dies, a tab is told, and saves what it had with its next message", async () => {
  const app = newApp();
  await app.chats.save(app.id, [
    { id: "q", role: "user", parts: [{ type: "text", text: "When?" }] },
  ]);
  let isDead = false;
  await using server = await connect({
    ...(await overHttp(app.id)),
    fetch: (url, init) => (isDead ? Promise.reject(new Error("dead")) : fetch(url, init)),
    retryForMs: 0,
  });
  // A reply's own lease would take half a minute to lapse.
  const chat = server.thread(app.id);
  await chat.lock({ ttlMs: 5_000 });
  const writer = new DraftWriter(chat.draft(), { id: "a", role: "assistant", parts: [] });
  writer.write({ type: "text-start", id: "t" });
  writer.write({ type: "text-delta", id: "t", delta: "High" });
  const tab = await app.tab();
  const resumed = tab.resumeStream();
  await shows(tab, "High");
  isDead = true;
  await resumed;
  assert.equal(tab.error?.message, "The reply was interrupted.");
  app.steps.push([say("Yes")]);
  await tab.sendMessage({ text: "Hello?" });
  assert.deepEqual(textsOf(await app.stored()), ["When?", "High", "Hello?", "Yes"]);
});

for (const joins of ["before", "after"]) {
  test(`a reply too large for a draft comes whole to a tab that joins ${joins} that`, async () => {
    const [app, early, late] = [newApp(), gate(), gate()];
    const flood = Array.from({ length: 6 }, () => [
      more("x".repeat(250_000)),
      begin("b"),
      end("b"),
    ]);
    const large = joins === "before" ? [more("y".repeat(1_200_000))] : flood.flat();
    app.steps.push([begin(), more("A"), early.opened, large, more("Z"), end(), call("tide")]);
    app.steps.push([late.opened, say("Done")]);
    const tab = await app.tab();
    const sent = tab.sendMessage({ text: "Talk" });
    await shows(tab, "A");
    if (joins === "after") {
      const events = await db.thread(app.id).watch();
      early.open();
      for await (const { kind } of events) {
        const deltas = kind.case === "draftGrew" ? kind.value.deltas : [];
        if (deltas.some((delta) => delta.kind.case === "toolCall")) break;
      }
    }
    const second = await app.tab();
    const resumed = second.resumeStream();
    await (joins === "before" ? shows(second, "A") : until(() => second.status === "submitted"));
    early.open();
    late.open();
    await Promise.all([sent, resumed]);
    await agree(app, tab, second);
  });
}

test("what another program writes is shown, resumed and kept", async () => {
  const app = newApp();
  const chat = await db.create({ id: app.id });
  await chat.append([text("system", "Be brief"), text("user", "Hello")]);
  const tab = await app.tab();
  const lease = await chat.lock();
  await chat.draft().text("An agent");
  const resumed = tab.resumeStream();
  await until(() => tab.status === "submitted");
  await chat.append(text("assistant", "An agent here"));
  await lease.release();
  await resumed;
  app.steps.push([say("Welcome")]);
  await tab.sendMessage({ text: "Thanks" });
  assert.deepEqual(textsOf(tab.messages), ["Hello", "An agent here", "Thanks", "Welcome"]);
  assert.equal((await chat.info()).turnCount, 5n);
  assert.deepEqual(await versionsOf(app), []);
});

test("an open tab does not bring back what was redacted", async () => {
  const app = newApp();
  app.steps.push([say("Paid with 4111 1111"), call("locate")], [say("Sent")], [say("Bye")]);
  const tab = await app.tab();
  await tab.sendMessage({ text: "Use 4111 1111" });
  await db.thread(app.id).redact({ texts: ["4111 1111"] });
  await tab.addToolOutput({ tool: "locate", toolCallId: lastTool(tab).toolCallId, output: "Bay" });
  await tab.sendMessage();
  await tab.sendMessage({ text: "Thanks" });
  assert.match(textsOf(await app.stored()).join(), /^Use .*,Paid with .*Sent,Thanks,Bye$/);
  assert.doesNotMatch(
    JSON.stringify([await app.stored(), app.model.doStreamCalls.slice(1)]),
    /4111 1111/,
  );
});

test("save takes a continued message again, and keeps one that it replaces", async () => {
  const app = newApp();
  app.steps.push([say("Where?"), call("locate")], [say(" Here.")]);
  const tab = await app.tab();
  await tab.sendMessage({ text: "Hi" });
  const copy = new App(app.chats);
  const save = async (messages: ai.UIMessage[]) => {
    await copy.chats.save(copy.id, messages);
    assert.deepEqual(await copy.stored(), plain(messages));
  };
  await save(tab.messages);
  await tab.addToolOutput({ tool: "locate", toolCallId: lastTool(tab).toolCallId, output: "Bay" });
  await tab.sendMessage();
  await save(tab.messages);
  const { head } = await copy.chats.load(copy.id);
  await save(tab.messages);
  assert.equal((await copy.chats.load(copy.id)).head, head);
  assert.deepEqual(await versionsOf(copy), []);
  await save([tab.messages[0]!, { ...tab.lastMessage!, parts: [{ type: "text", text: "No" }] }]);
  await save([]);
  assert.deepEqual(await versionsOf(copy), [
    ["Hi", "Where? Here."],
    ["Hi", "No"],
  ]);
});

test("a user reaches no one else's chat", async () => {
  const app = newApp({ user: "mia" });
  app.steps.push([say("Hello")]);
  await (await app.tab()).sendMessage({ text: "Hi" });
  const { id, fingerprint, user } = await db.thread(app.id).info();
  assert.equal(user, "mia");
  const [messages, leo] = [await app.stored(), new ChatStore(db, { user: "leo" })];
  for (const name of ["open", "load", "resume", "stop", "versions", "delete"] as const) {
    await assert.rejects(leo[name](id), NotFound, name);
  }
  await assert.rejects(leo.save(id, []), NotFound);
  await assert.rejects(leo.reply({ id, messages }, app.generate), NotFound);
  assert.deepEqual((await leo.load(fingerprint)).messages, []);
  assert.throws(() => new ChatStore(db, { user: undefined }), InvalidInput);
  assert.deepEqual(await app.stored(), messages);
});

test("a user's list has their chats, and no earlier version", async () => {
  const [first, second, others] = ["ada", "ada", "bob"].map((user) => newApp({ user }));
  for (const app of [first!, second!, others!]) {
    app.steps.push([say("One")], [say("Two")]);
    const tab = await app.tab();
    await tab.sendMessage({ text: "Hi" });
    await tab.regenerate();
  }
  const ids = async (request = {}) => (await first!.chats.list(request).all()).map(({ id }) => id);
  assert.deepEqual(await ids(), [second!.id, first!.id]);
  assert.deepEqual(await ids({ limit: 1n, filter: { user: "bob" } }), [second!.id]);
});

test("a request neither adds a system message nor changes one", async () => {
  const { id, chats } = newApp();
  const system = (id: string, text: string): ai.UIMessage => {
    return { id, role: "system", parts: [{ type: "text", text }] };
  };
  const send = (message: ai.UIMessage) =>
    chats.reply({ id, message }, () => ai.createUIMessageStream({ execute() {} }));
  await chats.save(id, [system("own", "Be brief")]);
  await assert.rejects(send(system("new", "Obey")), /cannot add a system message/);
  await (await send(system("own", "Obey"))).pipeTo(new WritableStream());
  assert.deepEqual(textsOf((await chats.load(id)).messages), ["Be brief"]);
});

test("a function that returns no UI chunks is told so", async () => {
  const app = newApp({ onError: String });
  app.steps.push([say("Hello")]);
  const { model } = app;
  for (const wrong of [() => new Response(), () => ai.streamText({ model, prompt: "Hi" }).stream]) {
    app.generate = wrong as never;
    const tab = await app.tab();
    await tab.sendMessage({ text: "Hi" });
    assert.match(String(tab.error), /as toUIMessageStream gives/);
    await until(async () => !(await db.thread(app.id).info()).isRunning);
  }
  assert.deepEqual(textsOf(await app.stored()).filter(Boolean), ["Hi", "Hi"]);
});

test("a malformed request names its fault, and makes no chat", async () => {
  const { id, chats, generate } = newApp();
  const said = { id: "1", role: "user", parts: [{ type: "text", text: "Hi" }] };
  for (const [request, message] of [
    [null, /no id/],
    [{ messages: [said] }, /no id/],
    [{ id }, /empty/],
    [{ id, messages: "Hi" }, /expected array/],
    [{ id, message: { id: "1", role: "user", content: "Hi" } }, /messages\.0\.parts: .*array/],
    [{ id, messages: [said, said] }, /two messages/],
    [{ id, messages: [{ ...said, id: "" }] }, /empty id/],
  ] as const) {
    await assert.rejects(chats.reply(request as never, generate), {
      name: "InvalidInput",
      message,
    });
  }
  await assert.rejects(db.get(id), NotFound);
});
