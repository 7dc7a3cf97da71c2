// Has the server render the form again at each change, and uploads a file as soon as it is chosen.
import { later, show } from "./live.js";

const form = document.getElementById("new-build");
const state = document.getElementById("upload-state");
let uploading;

function preview() {
  later(() => show("/new/preview", { method: "POST", body: new URLSearchParams(new FormData(form)) }));
}

function setUpload(digest, name, words) {
  form.elements.digest.value = digest;
  form.elements.upload_name.value = name;
  state.textContent = words;
  preview();
}

async function upload(file) {
  uploading?.abort();
  const mine = (uploading = new AbortController());
  setUpload("", "", file ? `Uploading ${file.name}…` : "");
  if (!file) return;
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
    if (!mine.signal.aborted) setUpload("", "", "The upload failed. Reload the page, and try again.");
  }
}

form.addEventListener("input", ({ target }) => {
  if (target.type === "file") upload(target.files[0]);
  else preview();
});

form.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
});

// Going back restores the fields, but not what the server made of them.
addEventListener("pageshow", () => {
  if (performance.getEntriesByType("navigation")[0]?.type === "back_forward") preview();
});
