// One dead letter, whole.

import { get } from "./api.js";
import { h } from "./dom.js";
import { count, indented, moment, number, visible } from "./format.js";
import { letterActions } from "./letter-actions.js";
import { button, code, facts, link, Loader, openDialog } from "./parts.js";

const shownCharacters = 200000;

// Opens a letter that a list or a trace has named.
export function inspect(queue, { ref, id, group, failedAt }) {
  const record = new Loader((signal) => get("dlq/show", { queue, ref }, signal), draw);
  const dialog = openDialog("wide", "Dead letter", () => record.cancel());
  function draw() {
    dialog.show(h("div.stack",
      h("div.row", h("h2.grow", "Dead letter"),
        h("div.row", record.value && letterActions({ queue, ref, id, group }, "this dead letter", [{ group, count: 1, last: failedAt }])),
        button("", "Close", dialog.close)),
      record.view("Reading the DLQ…", content)));
  }
  record.load();
}

function content(r) {
  const fields = (values) => facts(Object.entries(values).map(([name, { value, encoding }]) => [code(name), code(encoding ? `${encoding}: ${value}` : value)]));
  return [
    facts([
      ["Message", r.id ? h("a", { href: link("search", { by: "id", value: r.id }) }, code(r.id)) : "No id"],
      ["Type", code(r.type)], ["Queue", r.queue], ["Attempts", r.attempts], ["Failed", r.failedAt && moment(r.failedAt)],
    ]),
    section("Reason", block(r.reason)),
    r.detail && section("Stack or response", block(r.detail)),
    r.content && section("Body, decoded", block(readable(r.content))),
    section(`Body · ${count(r.size, "byte")}${r.bodyEncoding ? ", shown in base64" : ""}`, block(r.bodyEncoding ? r.body : readable(r.body))),
    r.headers && section("Headers", fields(r.headers)),
    r.properties && section("Properties", fields(r.properties)),
  ];
}

const section = (title, ...children) => h("section.stack.tight", h("h3", title), children);

const readable = (text) => (text.length > shownCharacters ? text : indented(text));

const block = (text) => [
  h("pre", { tabindex: 0 }, visible(text.slice(0, shownCharacters))),
  text.length > shownCharacters && h("p.muted", `These are the first ${number(shownCharacters)} characters. Export saves it all.`),
];
