// A client of the refund desk, for Node 20 or later with no packages. It asks for a refund,
// confirms the card, and waits on the feed for the payment provider's late receipt.
//
//   TOKEN=$(turnledger token --account local --user me) node examples/client.mjs [URL]

import { createInterface } from "node:readline";
import { Readable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";

const base = `${process.argv[2] ?? "http://127.0.0.1:8000"}/v1`;
const headers = { Authorization: `Bearer ${process.env.TOKEN}`, "Content-Type": "application/json" };

// Every try carries the same key, so however often a turn is sent, it runs once.
async function post(path, body) {
  const keyed = { ...headers, "Idempotency-Key": crypto.randomUUID() };
  for (let tries = 1; ; tries++) {
    const response = await fetch(base + path, { method: "POST", headers: keyed, body: JSON.stringify(body) });
    const answer = await response.json();
    if (response.ok) return answer;
    if (!response.headers.has("Retry-After") || tries === 5) throw new Error(`${answer.code}: ${answer.detail}`);
    await sleep(response.headers.get("Retry-After") * 1000);
  }
}

function print(reply) {
  for (const block of reply.blocks) console.log(`${block.type}: ${block.text ?? block.title}`);
}

const { id } = await post("/conversations", {});
const asked = await post(`/conversations/${id}/turns`, { text: "refund €20 on order 318" });
print(asked);
const card = asked.blocks.find((block) => block.type === "card");
print(await post(`/conversations/${id}/turns`, { click: { card: card.id, option: "confirm" } }));

const feed = Readable.fromWeb((await fetch(`${base}/conversations/${id}/feed?after=2`, { headers })).body);
for await (const line of createInterface({ input: feed })) {
  if (!line.startsWith("data: ")) continue;
  print(JSON.parse(line.slice(6)).reply);
  process.exit(0);
}
