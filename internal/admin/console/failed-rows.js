// The rows that the relay has given up on, and those that it is still trying.

import { get } from "./api.js";
import { confirm } from "./confirm.js";
import { h } from "./dom.js";
import { count, moment, number } from "./format.js";
import { startJob, whenJobEnds } from "./jobs.js";
import { live } from "./live.js";
import { button, chooser, code, empty, facts, link, Loader, pill, table } from "./parts.js";

const listed = 1000; // the most that the API gives

export function failedRowsPage(parameters, redraw) {
  const name = parameters.table ?? (live.status.tables.find((t) => t.failed > 0) ?? live.status.tables[0])?.name;
  if (!name) return { view: () => empty("No outbox", "The file names no outbox table, so no row can fail.") };
  const rows = new Loader(async (signal) => ({
    ...await get("outbox/list", { table: name, limit: listed }, signal),
    backingOff: await get("outbox/list", { table: name, backingOff: true }, signal),
  }), redraw);

  const choices = () => live.status.tables.map((t) => ({
    name: t.name, href: link("failed-rows", { table: t.name }), current: t.name === name,
    count: t.failed > 0 ? pill(number(t.failed), "bad") : h("span.muted", number(t.failed)),
  }));

  const heading = () => h("div.row.wrap",
    h("div.grow", h("h1.clip", name), h("p.muted", "Rows that ran out of attempts. They stay until they are retried or dropped.")),
    button("", "Read again", rows.load),
    !rows.busy && rows.value?.items.length > 0 && actionsOnAll(rows.value));

  rows.load();
  return {
    view: () => h("div.split", chooser("Tables", choices()), h("section.stack", heading(), rows.view("Reading the table…", (found) => [list(found), backingOffList(found.backingOff)]))),
    drawn: whenJobEnds(rows.load),
    leave: () => rows.cancel(),
  };
}

function list({ items, truncated }) {
  if (items.length === 0) return empty("No failed rows", "A row fails when it cannot be published, such as when no queue is bound for its key.");
  return [
    h("div.card.scroll", table(["Message", "Routing key", "Attempts", "Written", ""], items.map((row) => h("tr", { "data-key": row.key }, ...cells(row),
      h("td.fit", moment(row.createdAt)),
      h("td.fit", h("div.row", actions([row], "this row", "", "small"))))))),
    truncated && h("p.muted", `These are the first ${count(items.length, "row")}. The commands kzhost outbox retry and drop take any number.`),
    !items.some((row) => row.lastError) && h("p.muted", "No cause is stored with these rows; that takes a kzhost_error column. The host's log has it."),
  ];
}

function backingOffList({ items, truncated }) {
  return items.length > 0 && [
    h("div", h("h2", "Backing off"), h("p.muted", "These could not be published, and will be tried again.")),
    h("div.card.scroll", table(["Message", "Routing key", "Attempts", "Next try"], items.map((row) => h("tr", { "data-key": row.key }, ...cells(row),
      h("td.fit", moment(row.nextAttemptAt)))))),
    truncated && h("p.muted", `These are the first ${count(items.length, "row")}.`),
  ];
}

const cells = (row) => [
  h("td", h("a", { href: link("search", { by: "id", value: row.id }) }, code(row.id))),
  h("td", code(row.routingKey), row.lastError && h("p.bad.toned", code(row.lastError))),
  h("td.fit", number(row.attempts)),
];

function actionsOnAll({ items, truncated }) {
  return actions(items, `the ${count(items.length, "failed row")} listed`, truncated ? ` these ${number(items.length)}` : " all", "");
}

// The request names each row, so it leaves alone any that has failed since the list was read.
function actions(rows, what, suffix, look) {
  const [{ table: name, id }] = rows;
  const ask = (verb, text, danger) => () => confirm({
    title: `${verb} ${what}?`, verb: danger ? "Drop for good" : verb, danger,
    body: () => [facts([["Table", name], ["Message", rows.length === 1 && code(id)]]), h("p", text)],
    act: () => startJob(`outbox/${verb.toLowerCase()}`, { table: name }, rows.map(({ key }) => ({ table: name, key }))),
  });
  return [
    button(`${look} bad toned`, `Drop${suffix}`, ask("Drop", "A dropped row is deleted and never published. This cannot be undone.", true)),
    button(`${look} primary`, `Retry${suffix}`, ask("Retry", "A retried row is due at once, with fresh attempts.", false)),
  ];
}
