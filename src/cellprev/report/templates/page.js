"use strict";
// Names reach this script only as the text of the page's elements, and leave it only as text.
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const matches = (element, box) => element.textContent.toLowerCase().includes(box.value.trim().toLowerCase());

function findSamples({ target: box }) {
  for (const row of all(".of-sample")) row.hidden = !matches(row.querySelector(".name"), box);
}

function findTypes({ target: box }) {
  const table = document.getElementById("shares");
  const isHidden = all("thead th", table).map((heading, column) => column > 1 && !matches(heading, box));
  for (const row of table.rows) [...row.cells].forEach((cell, column) => (cell.hidden = isHidden[column]));
}

function sortBy(heading) {
  const table = heading.closest("table");
  const isDescending = heading.getAttribute("aria-sort") !== "descending";
  for (const other of all("thead th", table)) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", isDescending ? "descending" : "ascending");
  const text = (row) => row.cells[heading.cellIndex].textContent;
  const number = (row) => parseFloat(text(row).replaceAll(",", "")) || 0;
  const byName = (a, b) => text(a).localeCompare(text(b), "en", { numeric: true });
  const byNumber = (a, b) => number(a) - number(b);
  const rows = [...table.tBodies[0].rows].sort(heading.cellIndex ? byNumber : byName);
  table.tBodies[0].append(...(isDescending ? rows.reverse() : rows));
}

// The file has this sample's view and the styles, and nothing of any other sample.
function saveAlone(sample) {
  const name = sample.querySelector(".name").textContent;
  const copy = document.implementation.createHTMLDocument(name);
  copy.head.prepend(...all("meta, style", document.head).map((element) => element.cloneNode(true)));
  copy.body.append(sample.cloneNode(true));
  copy.querySelector(".tools").remove();
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob(["<!doctype html>", copy.documentElement.outerHTML], { type: "text/html" }));
  link.download = `${name.replace(/[^\p{L}\p{N}.-]+/gu, "_")}.html`;
  link.click();
}

for (const element of all(".scripted")) element.hidden = false;
document.getElementById("find-sample").addEventListener("input", findSamples);
document.getElementById("find-type").addEventListener("input", findTypes);
for (const heading of all(".sorts thead th")) {
  heading.tabIndex = 0;
  heading.addEventListener("click", () => sortBy(heading));
  heading.addEventListener("keydown", ({ key }) => key === "Enter" && sortBy(heading));
}
for (const button of all(".print")) button.addEventListener("click", () => print());
for (const button of all(".save")) button.addEventListener("click", () => saveAlone(button.closest(".sample")));
// Not every browser prints what is folded away.
addEventListener("beforeprint", () => all("details").forEach((details) => (details.open = true)));
