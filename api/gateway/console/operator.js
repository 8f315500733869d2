// What waits for an operator: reviews, unknown outcomes, and deliveries that did not enter.

import { call, path } from "./api.js";
import { caseLink } from "./audit.js";
import { cardBody, prose } from "./blocks.js";
import { badge, el, facts, fieldsOf, fill, problemText, when } from "./dom.js";

const PAGE = 50;

/** Buttons that each post a body to the address, and then give way to what came of it. */
function actions(address, choices, outcome) {
  const row = el("div.buttons", { role: "status", tabIndex: -1 });
  const buttons = choices.map(([label, body]) => el("button", { onclick: () => post(body) }, label));
  async function post(body) {
    fill(row, "Working");
    row.focus();
    try {
      fill(row, outcome(await call(address, { body })));
    } catch (error) {
      fill(row, buttons, problemText(error));
    }
  }
  return fill(row, buttons);
}

function review({ card, user }) {
  const choices = [
    ["Approve", { approve: true }],
    ["Reject", { approve: false }],
  ];
  const told = (reply) => reply.blocks.filter((block) => ["receipt", "notice"].includes(block.type));
  return el(
    "div.box",
    {},
    cardBody(card),
    facts([
      ["asked by", user],
      ["case", card.case && caseLink(card.case)],
    ]),
    actions(path`reviews/${card.id}`, choices, (reply) => told(reply).map((block) => prose("p", block.text))),
  );
}

function unknownOutcome(send) {
  const choices = [
    ["It went through", { outcome: "completed" }],
    ["It failed", { outcome: "failed" }],
    ["It never arrived: send again", { outcome: "resend" }],
  ];
  return el(
    "div.box",
    {},
    el("div.head", {}, el("h3", {}, `To ${send.destination}`), when(send.created_at)),
    facts([
      ["case", caseLink(send.case)],
      ["key", el("code", {}, send.id)],
      ["reason", send.reason],
    ]),
    fieldsOf(send.payload),
    actions(path`sends/${send.id}`, choices, (settled) => badge(settled.status)),
  );
}

function heldDelivery(delivery) {
  const choices = [
    ["Try again", { action: "retry" }],
    ["Discard", { action: "discard" }],
  ];
  return el(
    "div.box",
    {},
    el("div.head", {}, el("h3", {}, `From ${delivery.source}`), when(delivery.created_at)),
    facts([
      ["case", caseLink(delivery.case)],
      ["operation", delivery.operation],
      ["reason", delivery.reason || delivery.code],
    ]),
    fieldsOf(delivery.arguments),
    actions(path`deliveries/${delivery.id}`, choices, (settled) => badge(settled.status)),
  );
}

function lookup() {
  const [workflow, id] = [el("input", { required: true }), el("input", { required: true })];
  const onsubmit = (event) => {
    event.preventDefault();
    location.hash = path`#/case/${workflow.value.trim()}/${id.value.trim()}`;
  };
  const fields = [el("label", {}, "Workflow", workflow), el("label", {}, "Case id", id)];
  return el("form.lookup", { onsubmit }, fields, el("button", {}, "Open"));
}

const section = (title, items, draw) => [
  el("h4", {}, title),
  items.length ? items.map(draw) : el("p.faint", {}, "None."),
  items.length >= PAGE && el("p.faint", {}, "These are the oldest. More appear as they are settled."),
];

export async function operatorPage() {
  const lists = ["reviews", "sends?status=outcome_unknown", "deliveries?status=refused", "deliveries?status=pending"];
  const [reviews, unknown, refused, pending] = await Promise.all(lists.map(async (list) => (await call(list)).items));
  return [
    el("h2", {}, "Operator"),
    lookup(),
    section("Reviews", reviews, review),
    section("Unknown outcomes", unknown, unknownOutcome),
    section("Held deliveries", [...refused, ...pending.filter((delivery) => delivery.failures)], heldDelivery),
  ];
}
