// The front end. It sends through the back end, and reads and watches in the daemon itself.

import { useChat } from "@ai-sdk/react";
import { useEffect, useState } from "react";
import { createRoot } from "react-dom/client";
import { type Client, connect } from "threadd";
import { ChatStore } from "threadd/ai-sdk";

import type { Message } from "./app.js";

const id = decodeURIComponent(location.pathname.replace("/chat/", ""));

async function post(action: "stop" | "token"): Promise<Response> {
  const response = await fetch(`/api/chat/${encodeURIComponent(id)}/${action}`, { method: "POST" });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

async function connectToDaemon(): Promise<Client> {
  const grant = async () => (await post("token")).json();
  const { address, namespace } = await grant();
  // The client calls `token` again whenever the last one has expired.
  return connect({ address, namespace, token: async () => (await grant()).token });
}

/** A number that rises once the chat is watched, and with each change to it, from any tab. */
function useChanges(db: Client, onError: (error: Error) => void): number {
  const [changes, setChanges] = useState(0);
  useEffect(() => {
    const leaving = new AbortController();
    const watch = async () => {
      const events = await db.thread(id).watch({}, { signal: leaving.signal });
      setChanges((count) => count + 1);
      // A draft's events have no cursor. `useChat` gets those from the back end, as chunks.
      for await (const { cursor } of events) if (cursor) setChanges((count) => count + 1);
    };
    watch().catch((error) => leaving.signal.aborted || onError(error));
    return () => leaving.abort();
  }, [db, onError]);
  return changes;
}

function Chat({ db }: { db: Client }) {
  const [error, setError] = useState<Error>();
  const [text, setText] = useState("");
  const [editing, setEditing] = useState<string>();
  const chat = useChat<Message>({ id, onError: setError });
  const { setMessages, resumeStream } = chat;
  const busy = chat.status === "submitted" || chat.status === "streaming";
  const changes = useChanges(db, setError);

  // Whenever this tab follows no reply, it shows what is stored, and joins a reply that is under way.
  useEffect(() => {
    if (busy || !changes) return;
    let current = true;
    new ChatStore<Message>(db).load(id).then(({ messages }) => {
      if (!current) return;
      setMessages(messages);
      void resumeStream();
    }, setError);
    return () => void (current = false);
  }, [db, busy, changes, setMessages, resumeStream]);

  function send() {
    void chat.sendMessage({ text, messageId: editing });
    setText("");
    setEditing(undefined);
    setError(undefined);
  }

  function edit({ id, parts }: Message) {
    setEditing(id);
    setText(parts.map((part) => (part.type === "text" ? part.text : "")).join(""));
  }

  return (
    <>
      {chat.messages.map((message) => (
        <article key={message.id} className={message.role}>
          {message.parts.map((part, index) => (
            <Part key={index} part={part} live={busy && message === chat.messages.at(-1)} />
          ))}
          {message.role === "user" ? (
            <button disabled={busy} onClick={() => edit(message)}>
              Edit
            </button>
          ) : (
            <button disabled={busy} onClick={() => chat.regenerate({ messageId: message.id })}>
              Regenerate
            </button>
          )}
        </article>
      ))}
      {error && <p role="alert">{error.message}</p>}
      <form action={send}>
        <input aria-label="Message" value={text} onChange={(e) => setText(e.target.value)} />
        <button disabled={busy || !changes || !text.trim()}>Send</button>
        <button
          type="button"
          disabled={!busy}
          onClick={() => post("stop").then(chat.stop, setError)}
        >
          Stop
        </button>
      </form>
    </>
  );
}

function Part({ part, live }: { part: Message["parts"][number]; live: boolean }) {
  if (part.type === "text") return <p>{part.text}</p>;
  if (part.type === "data-progress") {
    // A reply that was stopped is stored as it stood.
    return <small>{live || part.data === "Done" ? part.data : "Unfinished"}</small>;
  }
  if (part.type === "tool-tide") {
    return <small>{`Tide in ${part.input?.harbour ?? "…"}: ${part.output?.high ?? "…"}`}</small>;
  }
  return null;
}

const root = createRoot(document.querySelector("main")!);
connectToDaemon().then(
  (db) => root.render(<Chat db={db} />),
  (error) => root.render(<p role="alert">{error.message}</p>),
);
