// Keeps the page up to date by asking for it again. It holds no connection open, since a browser
// allows six for a host, and this page is left open in many tabs.
import { followLogs, morph } from "./morph.js";

const TYPING_PAUSE = 150;
const HIDDEN_SECONDS = 15;
const RETRY_SECONDS = 3;
const main = document.querySelector("main");
const offline = document.getElementById("offline");
let timer;
let asking;

// Drops any answer that is under way, which is now out of date.
export function later(work, milliseconds = TYPING_PAUSE) {
  asking?.abort();
  clearTimeout(timer);
  timer = setTimeout(work, milliseconds);
}

// `refused` is given an error's page, which otherwise replaces this one.
export async function show(url, options = {}, refused = undefined) {
  const mine = (asking = new AbortController());
  try {
    const headers = { Accept: "text/html" };
    const answer = await fetch(url, { ...options, headers, signal: mine.signal });
    if (answer.redirected || answer.status === 401) return location.reload();
    if (answer.status >= 500) throw new Error(answer.statusText);
    const page = new DOMParser().parseFromString(await answer.text(), "text/html");
    offline.hidden = true;
    if (refused && !answer.ok) return refused(page);
    morph(main, page.querySelector("main"));
    document.title = page.title;
    schedule();
  } catch {
    if (mine.signal.aborted) return;
    offline.hidden = false;
    later(() => show(url, options, refused), RETRY_SECONDS * 1000);
  }
}

function schedule(atOnce = false) {
  const seconds = Number(main.dataset.refresh);
  if (!seconds) return;
  const pause = atOnce ? 0 : document.hidden ? HIDDEN_SECONDS : seconds;
  later(() => show(location.href), pause * 1000);
}

function filter(event) {
  const form = event.target.closest("form[data-instant]");
  if (!form) return;
  event.preventDefault();
  later(() => {
    const url = new URL(form.action);
    url.search = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
    history.replaceState(null, "", url);
    show(url);
  });
}

document.addEventListener("input", filter);
document.addEventListener("submit", filter);
document.addEventListener("visibilitychange", () => schedule(!document.hidden));
followLogs(main);
schedule();
