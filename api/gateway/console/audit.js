// The audit pages: a case's timeline, and why a turn did what it did.

import { call, path } from "./api.js";
import { cardBody, prose } from "./blocks.js";
import { badge, change, el, facts, fieldsOf, show, when, words } from "./dom.js";

const PAGE = 20;
const REBASED = "Changed outside the runtime, before this revision";

export const caseLink = ([workflow, id]) =>
  el("a", { href: path`#/case/${workflow}/${id}` }, `${words(workflow)} ${id}`);

const turnLink = (id) => el("a", { href: path`#/turn/${id}` }, "Explain the turn");

const part = (title, ...content) => el("div.trail", {}, el("h4", {}, title), content);

const changeList = (changes) =>
  facts(
    changes.map((one) => [
      words(one.path.join(" › ")),
      change(one.kind === "added" ? undefined : show(one.before), one.kind === "removed" ? "removed" : show(one.after)),
    ]),
  );

function authority({ origin, user }) {
  if (origin.kind === "confirmed_interaction") return `a click by ${origin.by}`;
  if (origin.kind === "reply_code") return `a code sent by ${origin.by}`;
  if (origin.kind === "external_callback") return `a ${origin.verified ? "verified " : ""}callback from ${origin.by}`;
  return origin.kind === "internal_policy" ? "the application" : `the words of ${user}`;
}

const eventPart = (event) =>
  part(
    "Event",
    el("div.head", {}, el("strong", {}, event.name), el("code.faint", {}, event.id)),
    event.payload ? fieldsOf(event.payload) : el("p.faint", {}, "Its payload was erased."),
  );

const commandPart = (command) =>
  part(
    "Command",
    el("div.head", {}, el("strong", {}, command.operation), badge(command.status)),
    facts([
      ["risk", words(command.policy.risk)],
      ["authority", authority(command)],
      ["failure", command.failure],
      ...Object.entries(command.arguments ?? {}).map(([name, value]) => [words(name), show(value)]),
    ]),
  );

function clickPart({ by, typed, label, option, card, accepted, asked_in: askedIn }) {
  const answered = `“${label ?? option}”, ${typed ? "typed" : "clicked"} by ${by}${accepted ? "" : " and refused"}`;
  const asked = askedIn?.input?.text;
  return part("Click", prose("strong", answered), facts([["card", card?.title], ["raised by", asked && `“${asked}”`]]));
}

/** With the `explained` turn, it is the chosen one, and shows the whole way back to the click. */
function commitBox(commit, explained) {
  const turn = commit.commands.find((command) => command.turn)?.turn;
  const trail = [
    commit.events.map(eventPart),
    commit.commands.map(commandPart),
    explained?.click && clickPart(explained.click),
    explained?.input?.text && part("Message", prose("p", explained.input.text)),
    turn && el("p", {}, turnLink(turn)),
  ];
  const created = commit.revision === 1 && commit.changes?.every((one) => one.kind === "added");
  const changes = commit.changes ? changeList(commit.changes) : el("p.faint", {}, `Its changes are ${commit.gap}.`);
  const names = commit.events.map((event) => words(event.name)).join(", ");
  return el(
    explained ? "div.box.chosen" : "div.box",
    { tabIndex: -1 },
    el("div.head", {}, el("h3", {}, `${commit.revision} · ${names}`), when(commit.at)),
    commit.outside_changes.length > 0 && [el("p.notice", {}, REBASED), changeList(commit.outside_changes)],
    !created && changes,
    explained ? trail : el("details", {}, el("summary", {}, "Details"), created && changes, trail),
  );
}

/** `event` is the one that a receipt cites. `after` is the revision that the page follows. */
export async function casePage(workflow, id, event, after) {
  const explained = event && (await call(path`audit/turns/${event}`));
  const cites = (commit) => commit.events.some((one) => one.id === event);
  const chosen = explained && explained.commits.find(cites);
  const from = after ? Number(after) : Math.max(0, (chosen?.revision ?? 0) - PAGE / 2);
  const { items, later } = await call(path`audit/cases/${workflow}/${id}?after=${from}&limit=${PAGE}`);
  const link = (label, to) => el("a", { href: path`#/case/${workflow}/${id}//${to}` }, label);
  return [
    el("h2", {}, `Timeline of ${words(workflow)} ${id}`),
    from > 0 && link("Earlier revisions", Math.max(0, from - PAGE)),
    el("ol.timeline", {}, items.map((commit) => el("li", {}, commitBox(commit, cites(commit) ? explained : null)))),
    later && link("Later revisions", later),
  ];
}

export async function turnPage(id) {
  const turn = await call(path`audit/turns/${id}`);
  const some = (title, items, draw) => items.length > 0 && part(title, draw(items));
  const listed = (title, items, pair) => some(title, items, () => facts(items.map(pair)));
  return [
    el("h2", {}, "Turn"),
    facts([
      ["id", el("code", {}, turn.turn ?? id)],
      ["user", turn.user],
      ["received", when(turn.at)],
      ["phase", turn.phase && badge(turn.phase)],
      ["attempts", turn.attempts > 1 && turn.attempts],
      ["failure", turn.failure],
    ]),
    turn.erased && el("p.notice", {}, "Its personal data was erased."),
    turn.input?.text && part("Message", prose("p", turn.input.text)),
    listed("Words", turn.words, (quote) => [quote.argument ?? quote.operation, quote.text ?? "erased"]),
    listed("Model calls", turn.calls, (one) => [one.task, `${one.provider}:${one.model}, ${one.verdict}, ${one.latency_ms} ms`]),
    turn.click && clickPart(turn.click),
    listed("Decisions", turn.results, (one) => [one.operation, words(one.code ? `${one.status}: ${one.code}` : one.status)]),
    turn.commands.map(commandPart),
    turn.commits.map((commit) =>
      part("Commit", el("p", {}, caseLink(commit.case), `, revision ${commit.revision}`), changeList(commit.changes ?? [])),
    ),
    listed("Sends", turn.sends, (send) => [send.destination, badge(send.status)]),
    some("Cards", turn.cards, (cards) => cards.map(({ card, status }) => card && el("div.box", {}, cardBody(card, status)))),
    some("Receipts", turn.receipts, (receipts) => receipts.map((one) => el("div.receipt", {}, prose("p", one.text)))),
    el("details", {}, el("summary", {}, "The whole record"), el("pre", {}, JSON.stringify(turn, null, 2))),
  ];
}
