// One queue's dead letters, by reason. Reading a DLQ rotates it, so each read follows
// something that the user did, or the end of a job that they began.

import { get } from "./api.js";
import { h } from "./dom.js";
import { count, moment, number, visible } from "./format.js";
import { runningJob, whenJobEnds } from "./jobs.js";
import { letterActions, exportButton } from "./letter-actions.js";
import { inspect } from "./letter.js";
import { live } from "./live.js";
import { button, chooser, code, empty, link, Loader, pill, table } from "./parts.js";

const listed = 50;

export function deadLettersPage(parameters, redraw) {
  const queues = () => live.status.queues.filter((q) => q.deadLetterQueue);
  const order = queues().toSorted((a, b) => (b.deadLetters ?? 0) - (a.deadLetters ?? 0)).map((q) => q.name);
  const queue = parameters.queue ?? order[0];
  if (!queue) return { view: () => empty("No queue has a DLQ", "Dead letters appear here once the file has a queue with a handler.") };

  const ours = (job) => job.queue === queue;
  const held = () => queues().find((q) => q.name === queue)?.deadLetters;
  let opened = null; // the group whose letters are listed
  const summary = new Loader((signal) => get("dlq/summary", { queue }, signal), redraw);
  const letters = new Loader((signal) => get("dlq/list", { queue, group: opened, limit: listed }, signal), redraw);
  const reading = () => summary.busy || letters.busy; // buttons wait for this, but stay enabled to keep the focus

  function read() {
    if (reading()) return;
    opened = null;
    if (!runningJob(ours)) summary.load();
  }

  function toggle(group) {
    if (reading()) return;
    opened = opened === group ? null : group;
    if (opened) letters.load();
    redraw();
  }

  function heading() {
    const total = !summary.busy && !runningJob(ours) && summary.value?.total;
    const changed = Number.isFinite(total) && Number.isFinite(held()) && held() !== total && new Date(live.status.at) > summary.at;
    return h("div.row.wrap",
      h("div.grow", h("h1.clip", queue), h("p.muted", Number.isFinite(total)
        ? `${count(total, "dead letter")} when read at ${moment(summary.at)}${changed ? `; ${number(held())} now` : ""}` : "Dead letters")),
      button("", "Read again", read, { disabled: Boolean(runningJob(ours)) }),
      total > 0 && [exportButton(queue), actionsOnAll(summary.value)]);
  }

  function actionsOnAll({ groups, total, ungrouped }) {
    const what = ungrouped > 0 ? `the ${count(total - ungrouped, "dead letter")} whose reasons are listed` : `all ${count(total, "dead letter")}`;
    return letterActions({ queue, all: true }, what, groups, " all");
  }

  function reasons({ groups, total, ungrouped }) {
    if (total === 0) return empty("No dead letters", "A message comes here when it fails for good, or runs out of attempts.");
    return h("ul.card.items", groups.map((g) => reason(g, total)),
      ungrouped > 0 && h("li.muted", `${number(ungrouped)} more have other reasons. Replay or drop some of the above to see them.`));
  }

  function reason(g, total) {
    const times = g.first && (moment(g.first) === moment(g.last) ? moment(g.first) : `${moment(g.first)} to ${moment(g.last)}`);
    return h("li.reason", { "data-key": g.group },
      h("div.share.bad", h("strong", number(g.count)), h("progress", { max: total, value: g.count, "aria-label": "Share of all" })),
      h("div", code(g.group), h("p.muted.clip", visible([g.types.join(", "), times].filter(Boolean).join(" · ")))),
      h("div.row",
        button("small", "Inspect", () => toggle(g.group), { "aria-expanded": String(opened === g.group) }),
        letterActions({ queue, group: g.group }, count(g.count, "dead letter"), [g], "", "small")),
      opened === g.group && h("div.letters", letters.view("Reading the DLQ…", ({ items, truncated }) => [
        table(["Message", "Type", "Attempts", "Failed"], items.map(letterRow)),
        truncated && h("p.muted", `These are the first ${items.length}. Search finds any other, and Export saves them all.`),
      ])));
  }

  const letterRow = (letter) => h("tr",
    h("td", button("link", letter.id ? code(letter.id) : "No id", () => inspect(queue, letter))),
    h("td", code(letter.type)), h("td.fit", number(letter.attempts)), h("td.fit", moment(letter.failedAt)));

  const choices = () => queues().toSorted((a, b) => order.indexOf(a.name) - order.indexOf(b.name)).map((q) => ({
    name: q.name, href: link("dead-letters", { queue: q.name }), current: q.name === queue,
    count: q.deadLetters > 0 ? pill(number(q.deadLetters), "bad") : h("span.muted", number(q.deadLetters)),
  }));

  read();
  return {
    view: () => h("div.split", chooser("Queues", choices()), h("section.stack", heading(), runningJob(ours)
      ? empty("A job is at work on this DLQ", "Only one reader can go through it at a time.")
      : summary.view("Reading the DLQ once round…", reasons) ?? empty("Not read yet", "A job was at work on this DLQ, and has ended."))),
    drawn: whenJobEnds(read),
    leave: () => [summary, letters].forEach((loader) => loader.cancel()),
  };
}
