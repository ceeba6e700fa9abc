// Replaying, dropping and exporting dead letters.

import { download } from "./api.js";
import { confirm } from "./confirm.js";
import { h } from "./dom.js";
import { duration, sum } from "./format.js";
import { startJob } from "./jobs.js";
import { button, code, facts } from "./parts.js";

const defaultRate = 50;

// Returns the buttons for the letters of a selection that the page shows as groups, and that `what` puts in words.
// The request carries the groups, so it leaves alone any letter that they did not count.
export function letterActions(selection, what, groups, suffix = "", look = "") {
  const shown = groups.map(({ group, count, last, newest }) => ({ group, count, last, newest }));
  const limit = sum(shown, (g) => g.count); // which lets the round end early
  const { queue, all, group, ref } = selection; // its id is only for the dialog, since letters can share one
  const start = (path, more) => startJob(path, { queue, all, group, ref, limit, ...more }, shown);
  return [
    button(`${look} bad toned`, `Drop${suffix}`, () => confirmDrop(selection, what, start)),
    button(`${look} primary`, `Replay${suffix}`, () => confirmReplay(selection, what, limit, start)),
  ];
}

const describe = ({ queue, group, id }) => facts([["Queue", queue], ["Reason", group && code(group)], ["Message", id && code(id)]]);

function confirmReplay(selection, what, n, start) {
  const estimate = (rate) => (rate > 0 ? `About ${duration(Math.max(1, n / rate))}.` : "As fast as the broker takes them.");
  const oninput = ({ target }) => (target.form.elements.estimate.value = estimate(target.valueAsNumber));
  confirm({
    title: `Replay ${what}?`, verb: "Replay",
    body: () => [
      describe(selection),
      h("p", "They go back to this queue alone, with fresh attempts. The host goes on if you close this page."),
      n > 1 && h("label.field", "Messages a second (empty for no limit)",
        h("input", { name: "rate", type: "number", min: 1, max: 1e6, value: defaultRate, oninput })),
      n > 1 && h("output.muted", { name: "estimate" }, estimate(defaultRate)),
      h("label.row", h("input", { name: "force", type: "checkbox" }), "Force: also run those that are recorded as done"),
    ],
    act: ({ rate, force }) => start("dlq/replay", { rate: rate ? `${Number(rate)}/s` : undefined, force: force && true }),
  });
}

function confirmDrop(selection, what, start) {
  confirm({
    title: `Drop ${what}?`, verb: "Drop for good", danger: true,
    body: () => [
      describe(selection),
      h("p", "They are deleted and never handled. This cannot be undone; Export saves a copy first."),
    ],
    act: () => start("dlq/drop"),
  });
}

export function exportButton(queue) {
  async function save() {
    const href = URL.createObjectURL(await download("dlq/export", { queue }));
    h("a", { href, download: `${queue}.dead-letters.jsonl` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60000);
  }
  return button("", "Export", () => confirm({
    title: "Export these dead letters?", verb: "Save file", act: save,
    body: () => [describe({ queue }), h("p", "The file has each whole letter on a line, bodies included. They all stay in the DLQ.")],
  }));
}
