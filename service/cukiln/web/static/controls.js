// The theme switch, copy buttons, the sending of forms and the key for search.

const YEAR_SECONDS = 365 * 86400;
const REPEAT_MILLISECONDS = 10_000;
let lastSent;

function switchTheme() {
  const root = document.documentElement;
  const preferred = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  root.dataset.theme = (root.dataset.theme ?? preferred) === "dark" ? "light" : "dark";
  // A cookie, so that the server sends the next page in the right colours.
  document.cookie = `cukiln-theme=${root.dataset.theme}; path=/; max-age=${YEAR_SECONDS}; samesite=lax`;
}

async function copy(button) {
  try {
    await navigator.clipboard.writeText(button.dataset.copy);
  } catch {
    // Over plain HTTP, browsers offer no clipboard.
    return prompt("Copy this:", button.dataset.copy);
  }
  const icon = button.querySelector("use");
  icon.setAttribute("href", "#i-good");
  button.classList.add("copied");
  setTimeout(() => {
    icon.setAttribute("href", "#i-copy");
    button.classList.remove("copied");
  }, 1200);
}

// The server answers 202 for as long as a worker is at it.
async function postUntilDone(form) {
  Object.assign(form.querySelector("button"), { disabled: true, textContent: "Working…" });
  const body = new URLSearchParams(new FormData(form));
  const answer = await fetch(form.action, { method: "POST", body }).catch(() => null);
  if (answer?.status === 202) setTimeout(() => postUntilDone(form), 1000);
  else if (answer?.ok) location.assign(answer.url);
  else form.submit();
}

// A second click would drop the answer to the first, which may hold a secret that is shown once.
function isRepeat(form) {
  const what = `${form.getAttribute("action")} ${new URLSearchParams(new FormData(form))}`;
  if (lastSent?.what === what && Date.now() - lastSent.at < REPEAT_MILLISECONDS) return true;
  lastSent = { what, at: Date.now() };
  return false;
}

document.addEventListener("click", ({ target }) => {
  if (target.closest("[data-theme-switch]")) switchTheme();
  if (target.closest("[data-copy]")) copy(target.closest("[data-copy]"));
});

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (event.defaultPrevented) return;
  if (form.dataset.confirm && !confirm(form.dataset.confirm)) event.preventDefault();
  else if ("repeat" in form.dataset) {
    event.preventDefault();
    postUntilDone(form);
  } else if (form.method === "post" && isRepeat(form)) event.preventDefault();
});

// After this, Back and a reload ask for the page, and do not send the form that led to it again.
history.replaceState(history.state, "");

// A page that Back brings out of the browser's memory has been opened anew, so its forms work again.
addEventListener("pageshow", ({ persisted }) => {
  for (const field of persisted ? document.getElementsByName("once") : []) field.value = Math.random();
});

document.addEventListener("keydown", (event) => {
  const search = document.querySelector("[type=search]");
  if (event.key === "/" && search && !event.target.closest("input, textarea, select")) {
    event.preventDefault();
    search.focus();
  }
});
