// Filters, sorting and timelines. Rows are unpacked a chunk at a time, and reach the page only as text.
"use strict";

const PAGE_ROWS = 25;
const SEPARATOR = " · ";
const TABLES = {
  calls: {
    columns: ["Time", "For", "Tenant", "Tool", "Arguments", "Verdict", "Rule", "Approved by", "Outcome", "Run"],
    person: ["For", "Approved by"], tool: "Tool", verdict: "Verdict", verdicts: ["allow", "ask", "deny"],
  },
  approvals: {
    columns: ["Asked", "For", "Tenant", "Tool", "Arguments", "Answer", "Answered by", "Answered", "End", "Run"],
    person: ["For", "Answered by"], tool: "Tool", verdict: "Answer", verdicts: ["approved", "rejected", "unanswered"],
  },
  runs: { columns: ["Started", "For", "Tenant", "Agent", "Status", "Allowed", "Denied", "Run"], person: ["For"] },
  entries: {
    columns: ["Time", "Seq", "Ledger", "Run", "Kind", "What", "Audit"],
    verdict: "Kind", verdicts: ["allow", "ask", "deny"],
  },
};
const NUMBERS = ["Seq", "Allowed", "Denied"];
const COLOURED = /^(allow|ask|deny|differs|approved|rejected|unanswered)$/;

const form = document.getElementById("filters");
const view = { column: 0, direction: -1, rows: PAGE_ROWS, turn: 0 };

function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

function chunksOf(name) {
  return [...document.querySelectorAll(`script.${name}`)];
}

async function linesIn(chunk) {
  const packed = atob(chunk.textContent);
  const bytes = new Uint8Array(packed.length);
  for (let index = 0; index < bytes.length; index++) bytes[index] = packed.charCodeAt(index);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return (await new Response(stream).text()).split("\n");
}

// A word matches only whole, so `u-1` doesn't find `u-17`.
function wordPattern(word) {
  const literal = word.split("*").map((part) => part.replace(/[\\^$.+?()[\]{}|/]/g, "\\$&")).join("[^\\t]*");
  const edge = (character, guard) => (/[\p{L}\p{N}]/u.test(character) ? guard : "");
  return new RegExp(edge(word[0], "(?<![\\p{L}\\p{N}])") + literal + edge(word.at(-1), "(?![\\p{L}\\p{N}])"), "iu");
}

// What the form asks of a row's cells. A person and a tool match exactly, but for case.
function cellTests(table) {
  const value = (name) => (form.elements[name].disabled ? "" : form.elements[name].value.trim().toLowerCase());
  const [person, tool, verdict, from, to] = ["person", "tool", "verdict", "from", "to"].map(value);
  const text = (cells, column) => cells[table.columns.indexOf(column)].toLowerCase();
  return [
    person && ((cells) => table.person.some((column) => text(cells, column).split(SEPARATOR).includes(person))),
    tool && ((cells) => text(cells, table.tool) === tool),
    verdict && ((cells) => text(cells, table.verdict) === verdict),
    from && ((cells) => cells[0].slice(0, 10) >= from),
    to && ((cells) => cells[0].slice(0, 10) <= to),
  ].filter(Boolean);
}

function order(table) {
  const { column, direction } = view;
  const key = NUMBERS.includes(table.columns[column]) ? Number : String;
  return (one, other) => {
    const [left, right] = [key(one[column]), key(other[column])];
    return direction * (left < right ? -1 : left > right ? 1 : 0);
  };
}

// Counts every match, and keeps only those that will show. Gives up once a newer search has begun.
async function search(name) {
  const table = TABLES[name];
  const turn = view.turn;
  const words = form.elements.words.value.split(/\s+/).filter(Boolean).map(wordPattern);
  const [tests, compare] = [cellTests(table), order(table)];
  const found = { rows: [], matching: 0, all: 0 };
  const inOrder = (items) => (view.direction < 0 ? items.reverse() : items);
  for (const chunk of inOrder(chunksOf(name))) {
    const lines = inOrder(await linesIn(chunk));
    if (turn !== view.turn) return null;
    const rows = lines
      .filter((line) => words.every((word) => word.test(line)))
      .map((line) => line.split("\t"))
      .filter((cells) => tests.every((test) => test(cells)));
    found.all += lines.length;
    found.matching += rows.length;
    found.rows = found.rows.concat(rows).sort(compare).slice(0, view.rows);
  }
  return found;
}

function cell(column, text) {
  if (column === "Run" && text) {
    const holder = element("td");
    holder.append(element("button", text, "run"));
    return holder;
  }
  const isProse = ["What", "Arguments", "Rule", "Ledger"].includes(column);
  return element("td", text, isProse ? "what" : COLOURED.test(text) ? text : "");
}

function tableOf(columns, rows, heading = (column) => element("th", column)) {
  const table = element("table");
  table.createTHead().insertRow().append(...columns.map(heading));
  const body = table.createTBody();
  for (const row of rows) body.insertRow().append(...columns.map((column, index) => cell(column, row[index])));
  return table;
}

function sortingHeading(column, index) {
  const heading = element("th");
  if (index === view.column) heading.setAttribute("aria-sort", view.direction < 0 ? "descending" : "ascending");
  heading.appendChild(element("button", column)).onclick = () => {
    Object.assign(view, { column: index, direction: index === view.column ? -view.direction : 1 });
    show();
  };
  return heading;
}

// Only a search that someone has made is printed, with only the fields that they filled in.
function markUnused() {
  const [table, ...filters] = form.elements;
  const isBlank = (field) => field.disabled || !field.value;
  for (const field of filters) field.parentElement.classList.toggle("unused", isBlank(field));
  form.parentElement.classList.toggle("unused", table.selectedIndex === 0 && filters.every(isBlank));
}

async function show() {
  markUnused();
  const name = form.elements.table.value;
  const place = document.getElementById("found");
  view.turn++;
  place.setAttribute("aria-busy", "true");
  const found = await search(name);
  if (!found) return;
  const [shown, matching, all] = [found.rows.length, found.matching, found.all].map((each) => each.toLocaleString("en"));
  const count = element("p", `${matching} of ${all} ${name} match.`, "count");
  const more = element("button", "Show more", "more");
  more.hidden = found.rows.length === found.matching;
  more.onclick = () => {
    view.rows *= 4;
    show();
  };
  if (!more.hidden) count.append(` ${shown} are shown; the others are in this report's HTML file.`);
  place.replaceChildren(count, tableOf(TABLES[name].columns, found.rows, sortingHeading), more);
  place.setAttribute("aria-busy", "false");
}

function chooseTable() {
  const table = TABLES[form.elements.table.value];
  for (const name of ["person", "tool", "verdict"]) form.elements[name].disabled = !table[name];
  form.elements.verdict.replaceChildren(new Option("any", ""), ...(table.verdicts ?? []).map((each) => new Option(each)));
  Object.assign(view, { column: 0, direction: -1 });
}

async function rowsOf(chunks, root, column) {
  const rows = [];
  for (const chunk of chunks) {
    const holding = (await linesIn(chunk)).filter((line) => line.includes(root)).map((line) => line.split("\t"));
    rows.push(...holding.filter((cells) => cells[column].split(/[.-]/)[0] === root));
  }
  return rows;
}

async function showRun(root) {
  const dialog = document.getElementById("run");
  const place = document.getElementById("timeline");
  dialog.querySelector("h2").textContent = `Run ${root}: its entries in the period`;
  place.replaceChildren();
  if (!dialog.open) dialog.showModal();
  const [run] = await rowsOf(chunksOf("runs"), root, 7);
  const chunks = run ? chunksOf("entries").slice(Number(run[8]), Number(run[9]) + 1) : chunksOf("entries");
  const rows = await rowsOf(chunks, root, TABLES.entries.columns.indexOf("Run"));
  const fill = (count) => {
    const more = element("button", `Show more of its ${rows.length.toLocaleString("en")} entries`, "more");
    Object.assign(more, { hidden: count >= rows.length, onclick: () => fill(count * 4) });
    place.replaceChildren(tableOf(TABLES.entries.columns, rows.slice(0, count)), more);
  };
  fill(20 * PAGE_ROWS);
}

document.onclick = ({ target }) => {
  if (target.matches("button.run")) showRun(target.textContent.split(/[.-]/)[0]);
};
form.onsubmit = (event) => event.preventDefault();
form.oninput = ({ target }) => {
  if (target.name === "table") chooseTable();
  view.rows = PAGE_ROWS;
  show();
};
chooseTable();
show();
