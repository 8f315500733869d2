// Calls the gateway. The token stays in this tab, and only ever leaves in a header.

const ROOT = new URL("../v1/", import.meta.url);
const TOKEN = `token ${ROOT.pathname}`;

export class Problem extends Error {
  constructor({ status, detail }) {
    super(detail);
    this.status = status;
  }

  /** Whether the same request may succeed later. */
  get passing() {
    return !this.status || this.status === 429 || this.status >= 500;
  }
}

const lost = () => new Problem({ detail: "The server cannot be reached." });

export const keepToken = (token) => sessionStorage.setItem(TOKEN, token.replace(/^\s*Bearer |[^\w.~+/=-]/gi, ""));
export const hasToken = () => Boolean(sessionStorage.getItem(TOKEN));

// crypto.randomUUID is missing on plain HTTP.
export const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

/** A template tag that escapes each value. */
export const path = (pieces, ...values) => String.raw({ raw: pieces }, ...values.map(encodeURIComponent));

async function request(address, { body, headers = {}, method = body ? "POST" : "GET", signal } = {}) {
  if (hasToken()) headers.Authorization = `Bearer ${sessionStorage.getItem(TOKEN)}`;
  if (body) headers["Content-Type"] = "application/json";
  const sent = fetch(new URL(address, ROOT), { method, headers, signal, body: body && JSON.stringify(body) });
  const response = await sent.catch(() => Promise.reject(lost()));
  if (response.ok) return response;
  const { status } = response;
  const problem = new Problem(await response.json().catch(() => ({ status, detail: `The server answered ${status}.` })));
  if (status === 401) dispatchEvent(new CustomEvent("signedout", { detail: problem }));
  throw problem;
}

export async function call(address, options) {
  const response = await request(address, options);
  return response.status === 204 ? null : response.json();
}

/** Server-sent events. The browser's EventSource can send neither a token nor a body. */
export async function* events(address, options = {}) {
  const response = await request(address, { ...options, headers: { ...options.headers, Accept: "text/event-stream" } });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  while (true) {
    const { value, done } = await reader.read().catch(() => Promise.reject(lost()));
    if (done) return;
    const whole = (rest + value).split("\n\n");
    rest = whole.pop();
    for (const text of whole) {
      const { event, data } = Object.fromEntries(text.split("\n").map((line) => line.split(/: (.*)/s)));
      if (event === "problem") throw new Problem(JSON.parse(data));
      if (event) yield { event, data: JSON.parse(data) };
    }
  }
}
