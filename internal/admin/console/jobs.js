// Replays, retries and drops, as the host runs them. They show on every page, and in every tab.

import { post } from "./api.js";
import { h } from "./dom.js";
import { count, duration, number } from "./format.js";
import { live, refresh } from "./live.js";
import { button, notice } from "./parts.js";

const kinds = {
  "dlq-replay": { doing: "Replaying", did: "Replayed", noun: "dead letter" },
  "dlq-drop": { doing: "Dropping", did: "Dropped", noun: "dead letter" },
  "outbox-retry": { doing: "Retrying", did: "Retried", noun: "failed row" },
  "outbox-drop": { doing: "Dropping", did: "Dropped", noun: "failed row" },
};

const begun = new Set(); // the ids of this tab's own jobs
const watched = new Map(); // those and any that it saw running, as last seen, until they are dismissed

export async function startJob(path, parameters, body) {
  const job = await post(path, parameters, body);
  clearResults();
  begun.add(job.id);
  await refresh();
  watched.set(job.id, job);
  scrollTo(0, 0);
}

// Dismisses the jobs that have ended, but for those that failed.
export function clearResults() {
  for (const job of watched.values()) {
    if (job.endedAt && !job.error) watched.delete(job.id);
  }
}

export const runningJob = (concerns) => live.jobs.find((job) => !job.endedAt && concerns(job));

// Returns a function that calls act whenever it finds that one of this tab's jobs has ended.
// Other tabs do not follow, or they would all read the same DLQ at once.
export function whenJobEnds(act) {
  const mark = () => live.jobs.filter((job) => job.endedAt && begun.has(job.id)).map((job) => job.id).join();
  let known = mark();
  return () => {
    if (known !== (known = mark())) act();
  };
}

export function jobList() {
  for (const job of live.jobs) {
    if (!job.endedAt || watched.has(job.id)) watched.set(job.id, job);
  }
  return h("div.stack.tight", { role: "log", "aria-label": "Jobs" }, [...watched.values()].map((job) => {
    if (job.endedAt) return result(job);
    return live.error || live.jobs.some(({ id }) => id === job.id) ? progress(job) : lost(job);
  }));
}

const subject = (job) => job.queue ?? job.table ?? "every outbox";

function dismissal(job) {
  return button("small plain", "Dismiss", () => {
    watched.delete(job.id);
    live.onChange();
  });
}

function progress(job) {
  const { doing, noun } = kinds[job.kind];
  const elapsed = (new Date(live.activity?.at) - new Date(job.startedAt)) / 1000;
  const left = job.total && job.seen && elapsed > 3 ? `, about ${duration((elapsed / job.seen) * (job.total - job.seen))} left` : "";
  const stop = () => post(`jobs/${job.id}/stop`).catch(() => {}).then(refresh); // which shows whether it stopped
  return h("div.card.job.stack.tight", { "data-key": job.id },
    h("div.row",
      h("strong.grow.clip", `${doing} ${noun}s of ${subject(job)}`),
      h("span.muted", { "aria-live": "off" }, `Looked at ${number(job.seen)}${job.total ? ` of ${number(job.total)}` : ""}${left}`),
      button("small", job.state === "stopping" ? "Stopping…" : "Stop", stop, { disabled: job.state === "stopping" })),
    h("progress", { "aria-label": "Progress", max: job.total, value: job.total && job.seen }));
}

function lost(job) {
  const { doing, noun } = kinds[job.kind];
  return notice("warn", `${doing} ${noun}s of ${subject(job)} is not known to this host.`,
    "The host has restarted, or another one answers now. What the job had not reached is still in place.", dismissal(job));
}

function result(job) {
  const { did, noun } = kinds[job.kind];
  const { removed, changed, done, dryRun, warning } = job.letters ?? job.rows;
  const title = dryRun ? `A dry run on ${subject(job)} changed nothing.` : `${did} ${count(removed ?? changed, noun)} of ${subject(job)}.`;
  const remarks = [
    job.state === "stopped" && "It was stopped; the rest are still in place.",
    job.error && `Then it failed: ${job.error.detail} (request ${job.id})`,
    done > 0 && `${number(done)} had a done record; those stay unless the replay is forced.`,
    warning,
  ].filter(Boolean);
  return notice(job.error ? "bad" : remarks.length ? "warn" : "good", title, remarks.join(" "), dismissal(job));
}
