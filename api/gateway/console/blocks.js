// Draws the blocks of a reply.

import { path } from "./api.js";
import { badge, change, el, facts, fieldsOf, words } from "./dom.js";

const NEEDS_PROOF = ["reauthenticate", "external_signature"];

export const prose = (selector, text) => el(selector, { dir: "auto" }, text);

export function cardBody(card, status) {
  const changes = card.changes ?? [];
  const several = new Set(changes.map((one) => one.case)).size > 1;
  return [
    el("div.head", {}, prose("h3", card.title), status && badge(status)),
    (card.lines ?? []).map((line) => prose("p", line)),
    facts(changes.map((one) => [several ? `${one.case}, ${one.field}` : one.field, change(one.before, one.after)])),
  ];
}

function controls(card, send) {
  const boxes = (card.choices ?? []).map((choice) => el("input", { type: "checkbox", value: choice.id }));
  const text = card.options.some((option) => option.takes_text) && el("input", { autocomplete: "off" });
  const proof = NEEDS_PROOF.includes(card.kind) && el("input", { type: "password", autocomplete: "one-time-code" });
  const buttons = card.options.map((option, index) => {
    const onclick = () => {
      const click = { card: card.id, option: option.id, revision: card.revision };
      if (option.takes_text && text.value) click.text = text.value;
      if (option.id === "submit") click.selected = boxes.filter((box) => box.checked).map((box) => box.value);
      if (proof?.value) click.proof = proof.value;
      send({ click });
    };
    const leads = index === 0 && !["single_select", "select_target"].includes(card.kind);
    return el(leads ? "button.primary" : "button", { onclick }, option.label);
  });
  if (text) {
    const takesIt = buttons[card.options.findIndex((option) => option.takes_text)];
    text.onkeydown = (event) => event.key === "Enter" && !event.isComposing && takesIt.click();
  }
  return [
    boxes.map((box, index) => el("label.choice", {}, box, card.choices[index].label)),
    text && el("label", {}, "Your answer", text),
    proof && el("label", {}, "Verification code", proof),
    el("div.buttons", {}, buttons),
  ];
}

function offerButton(offer, ask, send) {
  const operation = offer.operation ?? ask.operation;
  const turn = operation ? { acts: [{ operation, offer: offer.id }] } : { text: offer.label };
  return el("button.offer", { onclick: () => send(turn) }, offer.label);
}

const DRAW = {
  transition: (block) => prose("p", block.text),
  answer: (block) => prose("p", block.text),
  notice: (block) => prose("p.notice", block.text),

  receipt(block, { operator }) {
    const [workflow, id] = block.case;
    const source = `${words(workflow)} ${id} · revision ${block.revision}`;
    const href = path`#/case/${workflow}/${id}/${block.event_ids[0]}`;
    const cite = operator ? el("a", { href, title: "Show its event, command and click" }, source) : source;
    return el("div.receipt", {}, prose("p", block.text), el("small", {}, cite));
  },

  artifact({ attachment: { name, uri } }) {
    const web = /^https?:\/\//i.test(uri);
    return el("p.artifact", {}, web ? el("a", { href: uri, target: "_blank", rel: "noreferrer" }, name) : `${name}: ${uri}`);
  },

  card(block, { cards, send }) {
    const active = cards[block.id] === "active";
    const body = cardBody(block, !active && cards[block.id]);
    const properties = { role: "group", ariaLabel: block.title };
    return el(active ? "div.box.card.open" : "div.box.card", properties, body, active && controls(block, send));
  },

  ask: (block, { send }) => [
    prose("p", block.text),
    block.offers && el("div.buttons.offers", {}, block.offers.map((offer) => offerButton(offer, block, send))),
  ],
};

export const drawBlock = (block, context) => DRAW[block.type](block, context);

/** What the user sent. `earlier` holds the blocks that its click or offer may have come from. */
export function drawInput({ text, click, acts = [], questions = [], attachments = [] }, earlier) {
  const card = click && earlier.find((block) => block.id === click.card);
  const label = (id) => [...(card?.options ?? []), ...(card?.choices ?? [])].find((one) => one.id === id)?.label ?? id;
  const offers = earlier.flatMap((block) => block.offers ?? []);
  const drawAct = (act) => {
    const offer = offers.findLast((one) => one.id === act.offer);
    return offer ? prose("p", offer.label) : [prose("p", `${act.operation} ${act.case ?? ""}`), fieldsOf(act.arguments)];
  };
  return el(
    "div.said",
    {},
    click && prose("p", click.text ?? (click.selected?.length ? click.selected : [click.option]).map(label).join(", ")),
    text && prose("p", text),
    acts.map(drawAct),
    questions.map((question) => prose("p", question.text ?? words(question.topic ?? "record_state"))),
    attachments.map((attachment) => prose("p", attachment.name)),
  );
}
