// The chat. It draws only what the server has stored, so it looks the same after a reload.

import { Problem, call, events, newKey } from "./api.js";
import { drawBlock, drawInput } from "./blocks.js";
import { byId, el, fill, problemText } from "./dom.js";

const STEPS = {
  received: "Reading",
  interpreted: "Checking",
  reduced: "Deciding",
  executing: "Saving",
  committed: "Writing the reply",
};

const pause = (seconds) => new Promise((resolve) => setTimeout(resolve, seconds * 1000));

export class Chat {
  #items = [];
  #drawn = new Map();
  #refreshing = Promise.resolve();
  #closed = new AbortController();
  #sending = false;
  #place = { locale: navigator.language, timezone: Intl.DateTimeFormat().resolvedOptions().timeZone };

  /** `changed` is called whenever a turn has finished. */
  constructor(id, me, changed) {
    this.turns = `conversations/${id}/turns`;
    this.feed = `conversations/${id}/feed`;
    this.me = me;
    this.changed = changed;
  }

  async open() {
    const message = byId("message");
    fill(byId("turns"));
    fill(byId("pending"));
    byId("composer").onsubmit = (event) => {
      event.preventDefault();
      if (!message.value.trim() || this.#sending) return;
      this.send({ text: message.value });
      message.value = "";
    };
    message.onkeydown = (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      byId("composer").requestSubmit();
    };
    byId("capabilities").onclick = () => this.send({ questions: [{ topic: "capabilities", text: "What can I ask?" }] });
    byId("earlier").onclick = () =>
      this.#refresh(this.#items[0].cursor - 1).catch((error) => fill(byId("pending"), problemText(error)));
    await this.#refresh();
    this.#follow();
  }

  close() {
    this.#closed.abort();
  }

  send = async (input, key = newKey()) => {
    if (this.#sending) return;
    this.#sending = true;
    const said = drawInput(input, this.#blocks());
    const steps = el("ol.steps", {}, el("li", {}, "Sending"));
    byId("welcome").hidden = true;
    fill(byId("pending"), el("div.turn", {}, said, steps));
    try {
      await this.#take(input, key, steps);
      await this.#refresh();
      fill(byId("pending"));
      this.changed();
    } catch (error) {
      if (this.#closed.signal.aborted) return;
      // The same key, since the turn may have run after all.
      const again = el("button", { onclick: () => this.send(input, key) }, "Try again");
      fill(byId("pending"), el("div.turn", {}, said, problemText(error), error.passing && again));
      if (!error.passing) byId("message").value ||= input.text ?? "";
    }
    this.#sending = false;
    if (document.activeElement === document.body) byId("message").focus();
  };

  async #take(input, key, steps) {
    const options = { body: { ...input, ...this.#place }, headers: { "Idempotency-Key": key }, signal: this.#closed.signal };
    byId("scroller").scrollTop = 0;
    try {
      for await (const { event, data } of events(this.turns, options)) {
        if (event === "reply") return;
        const step = data.step ?? STEPS[data.phase];
        if (step) steps.append(el("li", {}, step));
      }
    } catch (error) {
      // A browser may name a locale or a zone that the server does not know. The turn then goes without it.
      const unknown = Object.keys(this.#place).find((field) => error.status === 422 && error.message.includes(`${field}:`));
      if (!unknown) throw error;
      delete this.#place[unknown];
      return this.#take(input, key, steps);
    }
    throw new Problem({ detail: "The connection was lost before the reply came." });
  }

  async #follow() {
    const { signal } = this.#closed;
    while (!signal.aborted) {
      try {
        for await (const { data } of events(`${this.feed}?after=${this.#lastFinished()}`, { signal })) {
          if (this.#sending) await this.#sent();
          if (data.cursor <= this.#lastFinished()) continue;
          await this.#refresh();
          this.changed();
        }
      } catch (error) {
        if (!error.passing) return;
      }
      await pause(1 + Math.random());
    }
  }

  async #sent() {
    while (this.#sending) await pause(0.1);
  }

  #lastFinished() {
    return this.#items.findLast((item) => item.reply)?.cursor ?? 0;
  }

  #blocks() {
    return this.#items.flatMap((item) => item.reply?.blocks ?? []);
  }

  /** Reads every turn on the screen again, since a new one can close an old card. */
  #refresh(from) {
    const read = async () => {
      const first = from ?? this.#items[0]?.cursor ?? Infinity;
      const options = { signal: this.#closed.signal };
      let { items, earlier } = await call(this.turns, options);
      while (earlier > first) {
        const page = await call(`${this.turns}?before=${earlier}`, options);
        [items, earlier] = [[...page.items, ...items], page.earlier];
      }
      this.#items = items;
      byId("earlier").hidden = !earlier;
      byId("welcome").hidden = items.length > 0;
      this.#draw();
    };
    return (this.#refreshing = this.#refreshing.then(read, read));
  }

  /** A turn that has not changed keeps its node, and with it the focus and whatever was typed in it. */
  #draw() {
    const earlier = [];
    let previous = null;
    for (const item of this.#items) {
      const look = JSON.stringify([item, item.input?.click && earlier.length > 0]);
      let drawn = this.#drawn.get(item.cursor);
      if (drawn?.look !== look) {
        const node = this.#turn(item, earlier);
        if (drawn) drawn.node.replaceWith(node);
        else if (previous) previous.after(node);
        else byId("turns").prepend(node);
        this.#drawn.set(item.cursor, (drawn = { look, node }));
      }
      previous = drawn.node;
      earlier.push(...(item.reply?.blocks ?? []));
    }
  }

  #turn({ input, reply, cards, by_user: byUser }, earlier) {
    const context = { cards, send: this.send, operator: this.me.operator };
    const erased = byUser ? "This message was erased" : "Update";
    return el(
      "article.turn",
      {},
      input ? drawInput(input, earlier) : el("p.divider", {}, erased),
      reply
        ? el("div.reply", {}, reply.blocks.map((block) => drawBlock(block, context)))
        : el("ol.steps", {}, el("li", {}, "Working")),
    );
  }
}
