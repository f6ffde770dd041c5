// The server renders every page, under /view. This fetches pages with the token, keeps them current, and sends forms.

const RETRY_MS = 2000;
const TYPING_MS = 120;
const NOTICE_MS = 6000;

/**
 * @template {Element} T
 * @param {string} selector
 * @param {new () => T} type
 * @returns {T}
 */
function part(selector, type) {
  const found = document.querySelector(selector);
  if (!(found instanceof type)) throw new Error(`the shell has no ${selector}`);
  return found;
}

const root = document.documentElement;
const main = part("main", HTMLElement);
const sessionPart = part("#session", HTMLElement);
const offline = part("#offline", HTMLElement);

// Requests

// Storage, unlike a cookie, is not shared with other ports, and no other page can have it sent.
async function takeToken() {
  const given = /^#token=(\w+)$/.exec(location.hash)?.[1];
  if (given === undefined) return;
  history.replaceState(null, "", address());
  // An old address, or a link from elsewhere, must not cost the other tabs their token.
  const tried = await fetch("/view/session", { headers: { authorization: `Bearer ${given}` } }).catch(() => null);
  if (tried?.status === 401) return;
  localStorage.setItem("token", given);
  sessionPart.replaceChildren();
}

/**
 * @param {string} path
 * @param {RequestInit & {headers?: Record<string, string>}} options
 */
function request(path, options) {
  const authorization = `Bearer ${localStorage.getItem("token") ?? ""}`;
  return fetch(`/view${path}`, { ...options, headers: { ...options.headers, authorization } });
}

/** @param {string} textContent */
const paragraph = (textContent, className = "") => Object.assign(document.createElement("p"), { textContent, className });

/** @param {Response} response */
async function fragment(response) {
  const template = document.createElement("template");
  const text = await response.text();
  if (response.headers.get("content-type")?.startsWith("text/html")) template.innerHTML = text;
  else template.content.append(paragraph(text, "callout bad"));
  return template.content;
}

/** @param {HTMLFormElement} form @param {HTMLElement | null} [submitter] */
function fields(form, submitter) {
  return new URLSearchParams([...new FormData(form, submitter)].map(([name, value]) => [name, String(value)]));
}

// Drawing

/**
 * Gives `shown` the children of `wanted`, reusing nodes so that focus, selections and open details stay.
 * @param {Element} shown
 * @param {ParentNode} wanted
 */
function morph(shown, wanted) {
  const idOf = (/** @type {Node} */ node) => (node instanceof Element ? node.id : "");
  const wantedIds = new Set([...wanted.children].map(idOf));
  for (const child of [...shown.children]) if (child.id && !wantedIds.has(child.id)) child.remove();
  const byId = new Map([...shown.children].map((child) => [child.id, child]));
  let next = shown.firstChild;
  for (const node of [...wanted.childNodes]) {
    const old = idOf(node) ? byId.get(idOf(node)) : next;
    if (old?.nodeName !== node.nodeName || idOf(old) !== idOf(node)) {
      shown.insertBefore(node, next);
      continue;
    }
    if (old === next) next = next.nextSibling;
    else shown.insertBefore(old, next);
    if (old instanceof Element && node instanceof Element) {
      copyAttributes(old, node);
      morph(old, node);
    } else if (old.nodeValue !== node.nodeValue) {
      old.nodeValue = node.nodeValue;
    }
  }
  while (next) {
    const stale = next;
    next = next.nextSibling;
    stale.remove();
  }
}

/** @param {Element} shown @param {Element} wanted */
function copyAttributes(shown, wanted) {
  const names = new Set([...shown.getAttributeNames(), ...wanted.getAttributeNames()]);
  names.delete("open");
  for (const name of names) {
    const value = wanted.getAttribute(name);
    if (value === null) shown.removeAttribute(name);
    else if (value !== shown.getAttribute(name)) shown.setAttribute(name, value);
  }
}

let planBeingRead = "";

/**
 * A held plan is never swapped for another under its reader, who might approve that unread.
 * @param {DocumentFragment} page
 * @param {boolean} isNew
 */
function withholdOtherPlan(page, isNew) {
  const plan = page.querySelector("[data-digest]");
  const digest = plan?.getAttribute("data-digest") ?? "";
  if (isNew || !planBeingRead) planBeingRead = digest;
  if (!plan || digest === planBeingRead) return;
  plan.remove();
  page.querySelector("#replaced")?.removeAttribute("hidden");
}

/** @param {DocumentFragment} page @param {boolean} isNew Whether it is another page than the one shown. */
function draw(page, isNew) {
  const focused = document.activeElement;
  document.title = `${page.firstElementChild?.getAttribute("data-title") ?? "Console"} · Windlass`;
  main.removeAttribute("aria-busy");
  withholdOtherPlan(page, isNew);
  if (!isNew) {
    morph(main, page);
    if (focused instanceof HTMLElement && focused !== document.activeElement) focused.focus({ preventScroll: true });
    return;
  }
  main.replaceChildren(page);
  isEdited = false;
  scrollTo(0, history.state?.scroll ?? 0);
  (document.getElementById(focused?.id || "main") ?? main).focus({ preventScroll: true });
}

/** @param {string} text */
function notify(text) {
  const notice = paragraph(text);
  part("#notices", HTMLElement).append(notice);
  setTimeout(() => notice.remove(), NOTICE_MS);
}

/** @type {Map<HTMLDialogElement, () => void>} For each dialog, what gives the answer to its latest question. */
const settlers = new Map();

/**
 * Shows a dialog, and tells whether it was closed with its main button.
 * @param {string} selector
 * @param {Node | string} content
 * @returns {Promise<boolean>}
 */
function ask(selector, content) {
  const dialog = part(selector, HTMLDialogElement);
  settlers.get(dialog)?.();
  part(`${selector} .content`, HTMLElement).replaceChildren(content);
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    const settle = () => resolve(dialog.returnValue === "yes");
    settlers.set(dialog, settle);
    // The event comes with the next frame, so it may be about the question before this one.
    dialog.onclose = () => dialog.open || settle();
  });
}

/** @param {string} question @param {string} verb @param {boolean} destroys */
function agrees(question, verb, destroys) {
  const button = part("#confirm [value=yes]", HTMLElement);
  button.textContent = verb;
  button.classList.toggle("danger", destroys);
  return ask("#confirm", question);
}

// Navigation

let visit = new AbortController();
let shownAddress = "";
let isEdited = false;
let follows = false;

const address = () => location.pathname + location.search;
const isLive = () => main.querySelector(":scope > [data-live]") !== null;
const mayLeave = async () => !isEdited || agrees("Leave this page, and lose your edits?", "Leave", true);

/**
 * Shows the page at the present address. A live one is asked for again, and the server answers when it differs.
 * @param {boolean} isNew
 */
async function show(isNew) {
  visit.abort();
  visit = new AbortController();
  const { signal } = visit;
  if (location.pathname === "/") history.replaceState(null, "", "/releases");
  shownAddress = address();
  if (isNew) main.setAttribute("aria-busy", "true");
  const section = location.pathname.replace(/^\/groups/, "/releases");
  for (const link of document.querySelectorAll("nav.sections a")) {
    link.ariaCurrent = section.startsWith(link.getAttribute("href") ?? "") ? "page" : null;
  }
  let etag = "";
  if (isNew) follows = false;
  while (!signal.aborted) {
    // A browser allows six connections to a server, so a tab in the background holds none.
    if (etag && document.hidden) return;
    try {
      const response = await request(shownAddress, { signal, headers: etag ? { "if-none-match": etag } : {} });
      offline.hidden = true;
      if (response.status === 304) continue;
      draw(await fragment(response), isNew);
      if (response.ok && !sessionPart.hasChildNodes()) void showSession();
      isNew = false;
      etag = response.headers.get("etag") ?? "";
      // A live page that has failed is awaited; a form must never be redrawn.
      follows = isLive() || (follows && !response.ok);
      if (!follows || !etag) return;
    } catch {
      if (signal.aborted) return;
      offline.hidden = false;
      etag = "";
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }
}

async function showSession() {
  const response = await request("/session", {}).catch(() => null);
  if (response?.ok) sessionPart.replaceChildren(await fragment(response));
}

/** @param {string} path */
function go(path) {
  history.replaceState({ scroll: scrollY }, "");
  if (path !== address()) history.pushState(null, "", path);
  return show(true);
}

document.addEventListener("click", async (event) => {
  const link = event.target instanceof Element ? event.target.closest("a[href]") : null;
  const path = link?.getAttribute("href") ?? "";
  if (event.ctrlKey || event.metaKey || event.shiftKey || event.altKey || !/^[/#]/.test(path)) return;
  event.preventDefault();
  if (path.startsWith("#")) {
    const target = document.getElementById(path.slice(1));
    target?.scrollIntoView();
    target?.focus();
  } else if (await mayLeave()) {
    await go(path);
  }
});

addEventListener("popstate", async () => {
  await takeToken();
  if (await mayLeave()) await show(true);
  else history.pushState(null, "", shownAddress);
});

addEventListener("beforeunload", (event) => {
  if (isEdited) event.preventDefault();
});

document.addEventListener("visibilitychange", () => {
  if (!follows || main.hasAttribute("aria-busy")) return;
  if (document.hidden) visit.abort();
  else void show(false);
});

// Forms

/** @param {HTMLFormElement} form */
function filter(form) {
  const query = new URLSearchParams([...fields(form)].filter(([, value]) => value !== ""));
  history.replaceState(null, "", location.pathname + (query.size ? `?${query}` : ""));
  return show(form.hasAttribute("data-reloads"));
}

/**
 * The answer either says where to go next, or is for the form to show: a plan, or what is wrong.
 * @param {HTMLFormElement} form
 * @param {HTMLElement | null} submitter
 */
async function send(form, submitter) {
  const [body, typed] = [fields(form, submitter), String(fields(form))];
  const path = submitter?.getAttribute("formaction") ?? form.getAttribute("action") ?? "";
  const [question, outcome, from] = [form.dataset.confirm, form.querySelector(".outcome"), address()];
  const [verb, destroys] = [submitter?.textContent ?? "Go on", submitter?.matches(".danger") ?? false];
  if (form.ariaBusy || (question && !(await agrees(question, verb, destroys)))) return;
  form.ariaBusy = "true";
  try {
    const response = await request(path, { method: "POST", body });
    const next = response.headers.get("location");
    if (next !== null) {
      notify(await response.text());
      if (address() === from) void go(next);
      return;
    }
    const answer = await fragment(response);
    if (!outcome?.isConnected) {
      if (!response.ok) void ask("#refusal", answer);
    } else if (!response.ok || typed === String(fields(form))) {
      outcome.replaceChildren(answer);
      outcome.scrollIntoView({ block: "nearest" });
    }
  } catch {
    void ask("#refusal", "The console did not answer, so this may or may not have been done.");
  } finally {
    form.ariaBusy = null;
  }
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (!(form instanceof HTMLFormElement) || form.method === "dialog") return;
  event.preventDefault();
  void (form.method === "post" ? send(form, event.submitter) : filter(form));
});

let typing = 0;
document.addEventListener("input", (event) => {
  const form = event.target instanceof Element ? event.target.closest("form") : null;
  if (form?.method === "post") {
    isEdited = true;
    // A plan holds the button that applies it, and is of the text as it was.
    form.querySelector(".outcome .plan")?.remove();
  } else if (form) {
    clearTimeout(typing);
    typing = setTimeout(() => form.isConnected && filter(form), TYPING_MS);
  }
});

// Keys and the theme

/** @param {number} step */
function moveAmongRows(step) {
  const rows = [...main.querySelectorAll("a.row")].filter((row) => row instanceof HTMLElement);
  const at = rows.findIndex((row) => row === document.activeElement);
  rows[Math.max(at + step, 0)]?.focus();
}

function switchTheme() {
  const isDark = (root.dataset.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches && "dark")) === "dark";
  root.dataset.theme = isDark ? "light" : "dark";
  localStorage.setItem("theme", root.dataset.theme);
}

const showKeys = () => part("#keys", HTMLDialogElement).showModal();

/** @type {Record<string, (() => void) | undefined>} */
const KEYS = {
  "/": () => main.querySelector("input[type=search]")?.closest("label")?.click(),
  j: () => moveAmongRows(1),
  k: () => moveAmongRows(-1),
  t: switchTheme,
  "?": showKeys,
};

let lastKey = "";
document.addEventListener("keydown", (event) => {
  const { target, key } = event;
  if (target instanceof HTMLTextAreaElement && key === "Enter" && (event.ctrlKey || event.metaKey)) {
    target.form?.requestSubmit();
  }
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
  if (target instanceof HTMLElement && target.matches("input, textarea, select")) {
    if (key === "Escape") main.focus({ preventScroll: true });
    if (key === "ArrowDown" && target.matches("[type=search]")) moveAmongRows(1);
    return;
  }
  const section = lastKey === "g" && document.querySelector(`nav.sections [data-key="${CSS.escape(key)}"]`);
  const action = section instanceof HTMLElement ? () => section.click() : KEYS[key];
  lastKey = key;
  if (action) {
    event.preventDefault();
    action();
  }
});

part("#theme", HTMLElement).addEventListener("click", switchTheme);
part("#show-keys", HTMLElement).addEventListener("click", showKeys);

const theme = localStorage.getItem("theme");
if (theme) root.dataset.theme = theme;
history.scrollRestoration = "manual";
main.ariaBusy = "true";
await takeToken();
await show(true);
