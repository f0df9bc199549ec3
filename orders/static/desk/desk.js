// Every page works without this. It labels tables for phones and keeps figures fresh.
const REFRESH_MS = 5000;

function labelTables() {
  for (const table of document.querySelectorAll(".table table:has(thead):not(.labelled)")) {
    const labels = [...table.tHead.rows[0].cells].map((cell) => cell.textContent.trim());
    for (const cell of table.querySelectorAll(":scope > tbody > tr > td")) {
      cell.dataset.label = labels[cell.cellIndex] ?? "";
    }
    table.classList.add("labelled");
  }
}

// Replacing a part would lose what a person is typing there, or fold what they have opened.
function inUse(part) {
  const fields = [...part.querySelectorAll("input:not([type=hidden]), textarea")];
  return (
    part.querySelector("details[open], :is(input, select, textarea):focus, :active") ||
    fields.some((field) => field.value !== field.defaultValue)
  );
}

async function refresh() {
  const response = await fetch(location.href, {
    redirect: "error",
    signal: AbortSignal.timeout(2 * REFRESH_MS),
  });
  if (!response.ok) throw new Error(response.statusText);
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const part of document.querySelectorAll("[data-live]")) {
    const replacement = fresh.getElementById(part.id);
    if (replacement && !inUse(part)) part.replaceChildren(...replacement.childNodes);
  }
  document.title = fresh.title;
  labelTables();
}

async function keepFresh() {
  if (!document.hidden) {
    const offline = document.getElementById("offline");
    offline.hidden = await refresh().then(() => true, () => false);
  }
  setTimeout(keepFresh, REFRESH_MS);
}

labelTables();
if (document.querySelector("[data-refresh]")) setTimeout(keepFresh, REFRESH_MS);
