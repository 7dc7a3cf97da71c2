// Has the server render the form again at each change, and uploads a file as soon as it is chosen.
import { later, show } from "./live.js";

const form = document.getElementById("new-build");
const state = document.getElementById("upload-state");
let uploading;
let startsAfterUpload = false;

const sections = () => [...form.querySelectorAll("details")];
const render = (body) => show("/new/preview", { method: "POST", body }, showRefusal);

function showRefusal(page) {
  form.inert = false;
  document.getElementById("matrix").replaceChildren(...page.querySelectorAll("main [data-error]"));
}

// A browser brings back only the fields that the empty form has, so the page's history holds them all.
function remember() {
  const fields = new URLSearchParams(new FormData(form));
  const open = sections().map((section) => section.open);
  history.replaceState({ fields: String(fields), open, upload: state.textContent }, "");
  return fields;
}

function restore(saved) {
  const fields = new URLSearchParams(saved.fields);
  fields.set("csrf", form.elements.csrf.value);
  sections().forEach((section, index) => (section.open = saved.open[index]));
  if (fields.get("digest")) state.textContent = saved.upload;
  // Until the answer has replaced it, which also ends this.
  form.inert = true;
  render(fields);
}

function preview() {
  later(() => render(remember()));
}

function setUpload(digest, name, words) {
  form.elements.digest.value = digest;
  form.elements.upload_name.value = name;
  state.textContent = words;
  preview();
}

async function upload(field) {
  const [file] = field.files;
  if (!file) return;
  // Emptied, since a browser tells of no change when the same file is chosen again.
  field.value = "";
  uploading?.abort();
  const mine = (uploading = new AbortController());
  setUpload("", "", `Uploading ${file.name}…`);
  try {
    const answer = await fetch(`/new/upload?${new URLSearchParams({ name: file.name })}`, {
      method: "POST",
      body: file,
      headers: { "X-CSRF-Token": form.elements.csrf.value },
      signal: mine.signal,
    });
    const { digest, detail } = await answer.json();
    setUpload(digest ?? "", file.name, digest ? `${file.name} is uploaded.` : detail);
  } catch {
    if (!mine.signal.aborted) setUpload("", "", "The upload failed. Choose the file again.");
  }
  if (mine.signal.aborted) return;
  uploading = null;
  if (startsAfterUpload && form.elements.digest.value) form.requestSubmit();
  startsAfterUpload = false;
}

form.addEventListener("input", ({ target }) => {
  if (target.type === "file") upload(target);
  else preview();
});

form.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
});

form.addEventListener("submit", (event) => {
  remember();
  startsAfterUpload = Boolean(uploading) && form.elements.origin.value === "upload";
  if (startsAfterUpload) event.preventDefault();
});

// A link to this very page keeps its state too, but asks for an empty form.
const [arrival] = performance.getEntriesByType("navigation");
if (history.state && arrival.type !== "navigate") restore(history.state);
