// Signs in, opens the chat, and shows the operator's page that the address names.

import { call, hasToken, keepToken, newKey, path } from "./api.js";
import { casePage, turnPage } from "./audit.js";
import { Chat } from "./chat.js";
import { byId, el, fill, problemText } from "./dom.js";
import { operatorPage } from "./operator.js";

const PAGES = new Map([
  ["case", casePage],
  ["turn", turnPage],
  ["operator", operatorPage],
]);

let me, chat;

const chatKey = () => path`chat ${location.pathname} ${me.account} ${me.user}`;

async function start() {
  chat?.close();
  // Until the new conversation is open, a message would go to the old one.
  byId("chat").hidden = byId("new-chat").hidden = true;
  try {
    me = await call("me");
    const { id } = await call("conversations", { body: { key: localStorage.getItem(chatKey()) ?? "console" } });
    chat = new Chat(id, me, drawPanel);
    await chat.open();
  } catch (error) {
    return signOut(error);
  }
  showSignedIn(true);
  byId("message").focus();
  await navigate();
}

function signOut(error) {
  chat?.close();
  me = null;
  showSignedIn(false);
  fill(byId("sign-in-problem"), (hasToken() || error.status !== 401) && error.message);
}

function showSignedIn(signedIn) {
  byId("sign-in").hidden = signedIn;
  byId("chat").hidden = byId("new-chat").hidden = !signedIn;
  byId("tabs").hidden = !me?.operator;
  byId("panel").hidden = true;
  fill(byId("who"), me && `${me.user} · ${me.account}`);
}

async function drawPanel() {
  const address = location.hash;
  const [, name, ...parts] = address.split("/");
  const page = me?.operator && PAGES.get(name);
  const draw = async () => page(...parts.map(decodeURIComponent));
  const content = page && (await draw().catch(problemText));
  if (address !== location.hash || !me) return;
  byId("panel").hidden = !page;
  byId("chat-tab").ariaCurrent = page ? null : "page";
  byId("operator-tab").ariaCurrent = page ? "page" : null;
  fill(byId("panel"), page && el("a.close", { href: "#/" }, "Close"), content);
}

async function navigate() {
  await drawPanel();
  if (byId("panel").hidden) return byId("message").focus();
  byId("panel").scrollTop = 0;
  (byId("panel").querySelector(".chosen") ?? byId("panel")).focus();
}

/** The link that `serve` prints has its token in the fragment, which no server or log ever sees. */
function takeToken() {
  const token = location.hash.match(/^#token=(.+)/)?.[1];
  if (!token) return false;
  keepToken(token);
  history.replaceState(null, "", "#/");
  return true;
}

byId("sign-in").onsubmit = (event) => {
  event.preventDefault();
  keepToken(event.target.token.value);
  event.target.reset();
  start();
};
byId("new-chat").onclick = () => {
  localStorage.setItem(chatKey(), `console-${newKey()}`);
  history.replaceState(null, "", "#/");
  start();
};
addEventListener("hashchange", () => (takeToken() ? start() : navigate()));
addEventListener("signedout", (event) => signOut(event.detail));
addEventListener("keydown", (event) => {
  if (event.key === "Escape" && !byId("panel").hidden) location.hash = "#/";
});

takeToken();
start();
