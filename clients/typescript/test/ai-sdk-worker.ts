// tests/languages/test_ai_sdk.py runs this in workerd: one reply, resumed half way.

import { connect } from "threadd";
import { ChatStore } from "threadd/ai-sdk";

import { App, begin, end, gate, more, textsOf, until } from "./chats.js";

async function test(_: unknown, env: Record<string, string>): Promise<void> {
  const { THREADD_ADDR: address, THREADD_NAMESPACE: namespace, THREADD_TOKEN: token } = env;
  const app = new App(new ChatStore(await connect({ address, namespace, token })));
  const { opened, open } = gate();
  app.steps.push([begin(), more("High"), opened, more(" tide"), end()]);
  const first = await app.tab();
  const sent = first.sendMessage({ text: "When?" });
  await until(() => textsOf(first.messages)[1]);
  const second = await app.tab();
  const resumed = second.resumeStream();
  await until(() => textsOf(second.messages)[1]);
  open();
  await Promise.all([sent, resumed]);
  const shown = textsOf(second.messages).join();
  if (shown !== "When?,High tide") throw new Error(`the second tab shows ${shown}`);
}

export default { test };
