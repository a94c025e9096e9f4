// From the form to requests, and from replies to the page. Text reaches the page only as text nodes.

import { draw } from "./chart.js";
import { amount, byId, element, moment } from "./dom.js";
import { exampleFile } from "./example.js";
import { call, post, send } from "./service.js";

const form = byId("controls");
const sliders = [...byId("steering").querySelectorAll("input")];
const readingFields = [...byId("reading").querySelectorAll("[name]")];
const MOST_LISTED = 100; // anomalies

let file; // the table, unread
let survey; // its history and anomalies, kept until the file or the way to read it changes
let shown; // the replies on the page, and the request that gave them
let running = new AbortController();

const key = () => byId("key").value.trim();
const stated = (fields) => Object.fromEntries(fields.filter((f) => f.value !== "").map((f) => [f.name, f.value]));

async function run() {
  running.abort();
  const { signal } = (running = new AbortController());
  try {
    report({ busy: true });
    if (!form.model.length) await listModels();
    const result = file && (await answer(signal));
    if (signal.aborted) return;
    report({});
    if (result) present(result);
  } catch (error) {
    if (signal.aborted) return;
    byId("result").hidden = true;
    report({ error });
  }
}

async function listModels() {
  const { models } = await (await call("v1/models", key())).json();
  form.model.replaceChildren(...models.map(({ name }) => new Option(name)));
  byId("models").hidden = models.length < 2;
}

async function answer(signal) {
  const shared = { ...stated([...readingFields, form.model]), on_error: "skip" };
  const ask = async (route, options) =>
    (await (await send(route, file, { ...shared, ...options }, { key: key(), signal })).json()).series;

  const reading = JSON.stringify(shared);
  if (survey?.file !== file || survey.reading !== reading) {
    const history = await ask("impute", { max_gap: 0, think: false, rationale: false });
    survey = { file, reading, history, found: await understand(history, shared, signal) };
  }
  const route = form.task.value;
  const plain = route === "forecast" ? { horizon: form.horizon.valueAsNumber || usualHorizon() } : {};
  const steered = route === "forecast" ? sliders.filter((slider) => slider.valueAsNumber) : [];
  const options = { ...plain, ...Object.fromEntries(steered.map((slider) => [slider.name, slider.value / 100])) };
  return {
    ...survey,
    route,
    options: { ...shared, ...options },
    estimates: await ask(route, { ...options, images: true }),
    unsteered: steered.length ? await ask(route, { ...plain, rationale: false }) : [],
  };
}

/** From the history and not the file, whose covariates that route would refuse. */
async function understand(history, { freq, timezone, period, model }, signal) {
  const series = history.map(({ values = [], timestamps }) => ({ values, timestamps }));
  const options = { freq, timezone, period: period && Number(period), model, on_error: "skip", rationale: false };
  return (await (await post("understand", { series, ...options }, { key: key(), signal })).json()).series;
}

/** Two cycles of the first usable series and at least 12 steps, but no more than a third of its history. */
function usualHorizon() {
  const { period = 1, values = [] } = survey.history.find((entry) => !entry.error) ?? {};
  const steps = Math.min(Math.max(2 * period, 12), Math.ceil(values.length / 3) || 1, 1000);
  return (form.horizon.placeholder = steps);
}

function present(result) {
  const picker = byId("series");
  const isNewFile = shown?.file !== result.file;
  const place = isNewFile ? Math.max(result.estimates.findIndex((entry) => !entry.error), 0) : picker.selectedIndex;
  picker.replaceChildren(...result.estimates.map(({ id }, index) => new Option(id ?? `Series ${index + 1}`)));
  picker.selectedIndex = place < picker.length ? place : 0;
  shown = result;
  showSeries();
  if (isNewFile) byId("chart").scrollIntoView({ block: "nearest" });
}

function showSeries() {
  const place = byId("series").selectedIndex;
  const [history, found, estimate, unsteered] =
    [shown.history, shown.found, shown.estimates, shown.unsteered].map((entries) => entries[place]);
  const problem = estimate.error ?? history.error;
  const anomalies = found.anomalies ?? [];

  byId("welcome").hidden = true;
  byId("result").hidden = false;
  byId("title").textContent = shown.route === "forecast" ? "Forecast of" : "Gaps filled in";
  for (const id of ["chart", "readout", "zoom", "why"]) byId(id).hidden = Boolean(problem);
  byId("pictures").hidden = Boolean(problem) || !estimate.images?.[0]?.after;
  const skipped = shown.estimates.filter((entry) => entry.error).length;
  const notes = problem ? [problem.detail] : estimate.warnings.map((warning) => warning.message);
  if (skipped && !problem) notes.push(`Series that could not be used: ${skipped}. Choose one above to see why.`);
  byId("warnings").replaceChildren(...notes.map((note) => element("li", note)));
  if (problem) return;

  draw({ history, anomalies, estimate, unsteered });
  explain(estimate.rationale, anomalies);
  if (!byId("pictures").hidden) picture(estimate);
}

function explain({ text, chain_of_thought: thought }, anomalies) {
  byId("rationale").replaceChildren(...text.split(/(?<=\.) (?=[A-Z\d])/).map((sentence) => element("li", sentence)));
  byId("thought").hidden = !thought;
  byId("thought").lastElementChild.textContent = thought;

  const [summary, list] = byId("anomalies").children;
  const worst = anomalies.toSorted((a, b) => b.score - a.score).slice(0, MOST_LISTED);
  byId("anomalies").hidden = !anomalies.length;
  summary.textContent = anomalies.length === 1 ? "1 anomaly" : `${amount(anomalies.length)} anomalies, the largest first`;
  list.replaceChildren(...worst.map(({ time, index, value, low, high }) =>
    element("li", `${moment(time ?? `Step ${index}`)}: ${amount(value)}, expected ${amount(low)} to ${amount(high)}`)));
}

function picture({ images, period }) {
  byId("before").src = images[0].before;
  byId("after").src = images[0].after;
  const folding = period > 1 ? "Each column is one cycle, and each row one moment of it." : "Time runs to the right.";
  byId("folding").textContent = images.length > 1 ? `The first of ${images.length} pictures. ${folding}` : folding;
}

/** An error is shown in the server's words, and the fields that it names are opened and marked. */
function report({ busy = false, error }) {
  byId("status").textContent = busy && file ? "Working…" : "";
  byId("result").ariaBusy = busy;
  const needsKey = error?.status === 401;
  const isNews = error && !(needsKey && !file && !key());
  byId("error").hidden = !isNews;
  byId("error").textContent = isNews ? error.message : "";
  if (isNews) byId("error").scrollIntoView({ block: "nearest" });
  if (needsKey) {
    byId("access").hidden = false;
    byId("key").focus();
  }
  for (const field of readingFields) {
    const isNamed = new RegExp(`\`${field.name}\\b|^${field.name}:`).test(error?.message ?? "");
    field.parentElement.classList.toggle("named", isNamed);
    byId("reading").open ||= isNamed;
  }
}

async function download() {
  const { route, file, options } = shown;
  try {
    const table = await (await send(route, file, options, { key: key(), accept: "text/csv" })).blob();
    const name = `${file.name.replace(/\.[^.]*$/, "")}-${route === "forecast" ? "forecast" : "filled"}.csv`;
    const link = Object.assign(element("a"), { href: URL.createObjectURL(table), download: name });
    link.click();
    URL.revokeObjectURL(link.href);
  } catch (error) {
    report({ error });
  }
}

/** What was said about one file must not be applied, unseen, to the next. */
function choose(chosen) {
  if (!chosen) return;
  if (file) for (const field of [...readingFields, form.horizon]) field.value = "";
  file = chosen;
  byId("file-name").textContent = file.name;
  byId("file").value = ""; // so that the same file can be chosen again after an edit
  unsteer();
}

function unsteer() {
  for (const slider of sliders) slider.value = 0;
  labelSliders();
  run();
}

function labelSliders() {
  for (const slider of sliders) {
    slider.previousElementSibling.textContent = slider.ariaValueText = `${slider.value > 0 ? "+" : ""}${slider.value}%`;
  }
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  if (file || document.activeElement !== byId("run")) run();
  else byId("file").click();
});
form.addEventListener("change", ({ target }) => {
  if (target === byId("file")) choose(target.files[0]);
  else if (form.reportValidity()) run();
});
form.addEventListener("input", labelSliders);
byId("example").addEventListener("click", () => choose(exampleFile()));
byId("unsteer").addEventListener("click", unsteer);
byId("series").addEventListener("change", showSeries);
byId("download").addEventListener("click", download);
for (const type of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(type, (event) => {
    event.preventDefault();
    document.body.classList.toggle("dragging", type === "dragover");
    if (type === "drop") choose(event.dataTransfer.files[0]);
  });
}

unsteer();
