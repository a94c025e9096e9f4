// The chart of one series, and the line under it that is both its legend and its readout.

import { amount, byId, element, moment } from "./dom.js";

const box = byId("chart");
const readout = byId("readout");
const zoom = byId("zoom");
const colour = (name) => () => getComputedStyle(box).getPropertyValue(`--${name}`);
const [TIME, HISTORY, LOW, HIGH, UNSTEERED, ESTIMATE, ANOMALY] = Array(7).keys(); // the rows of the data
const FONT = `12px ${getComputedStyle(box).fontFamily}`;
const TICKS = [ // for each spacing in seconds: a tick's format, then what it adds at a new year, month, day, hour, minute
  [31536000, "{YYYY}", null, null, null, null, null, null, 1],
  [2419200, "{MMM}", "\n{YYYY}", null, null, null, null, null, 1],
  [86400, "{D} {MMM}", "\n{YYYY}", null, null, null, null, null, 1],
  [60, "{HH}:{mm}", "\n{D} {MMM} {YYYY}", null, "\n{D} {MMM}", null, null, null, 1],
  [1, "{HH}:{mm}:{ss}", "\n{D} {MMM} {YYYY}", null, "\n{D} {MMM}", null, null, null, 1],
  [0.001, "{ss}.{fff}", null, null, null, null, "\n{HH}:{mm}", null, 1],
];

let plot, closeUp;

/** `history`, `estimate` and `unsteered` are one series' entries in replies. Only an imputation has `filled`. */
export function draw({ history, anomalies, estimate, unsteered }) {
  const isForecast = !estimate.filled;
  // A table may run on past its last value, with rows that hold only covariates. The forecast covers those.
  const overlap = isForecast ? (history.timestamps?.indexOf(estimate.timestamps[0]) ?? -1) : -1;
  const known = overlap < 0 ? history.values.length : overlap;
  const steps = known + (isForecast ? estimate.values.length : 0);
  const stamps =
    history.timestamps?.slice(0, known).concat(isForecast ? estimate.timestamps : []) ?? [...Array(steps).keys()];
  const estimated = new Set(estimate.filled ?? estimate.values.map((_, step) => known + step));
  const row = (valueAt) => Array.from({ length: steps }, (_, step) => valueAt(step) ?? null);
  // An estimate also takes the observed values beside it, so that its line joins the history.
  const joined = (values) => row((step) => {
    if (!values) return null;
    if (estimated.has(step)) return values[isForecast ? step - known : step];
    return estimated.has(step + 1) || estimated.has(step - 1) ? history.values[step] : null;
  });
  const levels = Object.keys(estimate.quantiles).sort((a, b) => a - b);
  const wild = new Set(anomalies.map((anomaly) => anomaly.index));
  const data = [
    positions(stamps),
    row((step) => (step < known ? history.values[step] : null)),
    joined(estimate.quantiles[levels[0]]),
    joined(estimate.quantiles[levels.at(-1)]),
    joined(unsteered?.values),
    joined(estimate.values),
    row((step) => (wild.has(step) ? history.values[step] : null)),
  ];

  const [line, band] = isForecast ? ["accent", "band"] : ["filled", "filled-band"];
  const shown = (step, ...rows) => (estimated.has(step) ? rows.map((r) => amount(data[r][step])).join(" to ") : "");
  const keys = [
    ["History", "history", "", (step) => (data[HISTORY][step] === null ? "" : amount(data[HISTORY][step]))],
    estimated.size && [isForecast ? "Forecast" : "Filled", line, "", (step) => shown(step, ESTIMATE)],
    estimated.size && levels.length > 1 &&
      [`${amount(100 * (levels.at(-1) - levels[0]))}% interval`, band, "band", (step) => shown(step, LOW, HIGH)],
    unsteered && ["Without your outlook", "faint", "dashed", (step) => shown(step, UNSTEERED)],
    wild.size && ["Anomaly", "alarm", "ring", (step) => (wild.has(step) ? "here" : "")],
  ].filter(Boolean);

  const context = Math.max(4 * estimate.values.length, 7 * estimate.period, 30);
  closeUp = isForecast ? [Math.max(known - context, 0), steps - 1] : aroundLongest(estimate.filled, steps);
  plot?.destroy();
  plot = new uPlot({
    ...size(),
    tzDate: (seconds) => uPlot.tzDate(new Date(seconds * 1000), "Etc/UTC"),
    scales: { x: { time: typeof stamps[0] === "string" } },
    legend: { show: false },
    cursor: { y: false, points: { show: false } },
    padding: [8, 14, 0, 0],
    axes: [
      axis({ space: 70, size: 40, ...(typeof stamps[0] === "string" && { values: TICKS }) }),
      axis({ values: (_, ticks) => ticks.map(tick), size: (_, labels) => 16 + 7.5 * longest(labels) }),
    ],
    series: [
      {},
      { stroke: colour("history"), width: 1.4, points: dots("history", alone(data[HISTORY])) },
      { width: 0, points: { show: false } },
      { width: 0, points: { show: false } },
      { stroke: colour("faint"), width: 1.4, dash: [3, 4], points: { show: false } },
      { stroke: colour(line), width: 2.2, points: dots(line, alone(row((step) => estimated.has(step) || null))) },
      { paths: () => null, points: { show: true, size: 12, width: 2, stroke: colour("alarm"), fill: "transparent" } },
    ],
    bands: [{ series: [HIGH, LOW], fill: colour(band) }],
    hooks: {
      drawClear: isForecast ? [(chart) => shadeFrom(chart, data[TIME][known - 1])] : [],
      setCursor: [({ cursor }) => readOut(keys, stamps, cursor.idx)],
      setScale: [(chart) => (zoom.textContent = showsAll(chart) ? "Zoom in" : "Show all")],
    },
  }, data, box);
  show(...closeUp);
  readOut(keys, stamps, null);
}

/** In seconds, on the clock of the last stamp, so that the axis shows the data's time and not the browser's. */
function positions(stamps) {
  if (typeof stamps[0] !== "string") return stamps;
  const offset = /T.*([+-]\d\d:\d\d)$/;
  const instant = (stamp) => Date.parse(stamp.includes("T") && !offset.test(stamp) ? `${stamp}Z` : stamp) / 1000;
  const last = stamps.at(-1);
  const shift = offset.test(last) ? instant(last.slice(0, -6)) - instant(last) : 0;
  return stamps.map((stamp) => instant(stamp) + shift);
}

/** The steps to show, so that the longest gap can be made out. */
function aroundLongest(filled, steps) {
  let [end, most, run] = [steps - 1, 0, 0];
  filled.forEach((step, place) => {
    run = filled[place - 1] === step - 1 ? run + 1 : 1;
    if (run >= most) [end, most] = [step, run];
  });
  const margin = Math.max(2 * most, 150);
  return [Math.max(end - most - margin, 0), Math.min(end + margin, steps - 1)];
}

/** The steps that no line would show, as they have no neighbour. */
const alone = (values) =>
  [...values.keys()].filter((step) => values[step] !== null && (values[step - 1] ?? values[step + 1] ?? null) === null);

const dots = (name, steps) => ({ show: false, size: 5, fill: colour(name), filter: () => (steps.length ? steps : null) });
const axis = (own) => ({ font: FONT, stroke: colour("faint"), grid: { stroke: colour("line"), width: 1 }, ticks: { show: false }, ...own });
const tick = new Intl.NumberFormat(undefined, { maximumSignificantDigits: 10 }).format;
const longest = (labels) => Math.max(2, ...(labels ?? []).map((label) => label.length));
const size = () => ({ width: box.clientWidth, height: box.clientHeight });
const show = (first, last) => plot.setScale("x", { min: plot.data[TIME][first], max: plot.data[TIME][last] });
const showsAll = ({ scales, data }) => scales.x.min <= data[TIME][0] && scales.x.max >= data[TIME].at(-1);

function shadeFrom(chart, time) {
  const { left, top, width, height } = chart.bbox;
  const start = Math.min(Math.max(chart.valToPos(time, "x", true), left), left + width);
  chart.ctx.save();
  chart.ctx.fillStyle = colour("tint")();
  chart.ctx.fillRect(start, top, left + width - start, height);
  chart.ctx.restore();
}

function readOut(keys, stamps, step) {
  const isOn = Number.isInteger(step);
  const entries = keys.map(([name, ink, shape, valueAt]) => {
    const mark = Object.assign(element("i"), { className: shape });
    mark.style.color = `var(--${ink})`;
    return element("span", mark, name, element("b", isOn ? valueAt(step) : ""));
  });
  readout.replaceChildren(...entries, element("span", isOn ? element("b", moment(stamps[step])) : "Drag to zoom"));
}

zoom.addEventListener("click", () => {
  const last = plot.data[TIME].length - 1;
  const isAll = closeUp[0] === 0 && closeUp[1] === last;
  show(...(!showsAll(plot) ? [0, last] : isAll ? [Math.floor(last / 2), last] : closeUp));
});

box.addEventListener("keydown", ({ key }) => {
  const move = { ArrowLeft: -1, ArrowRight: 1 }[key];
  if (!move) return;
  const [first, last] = plot.series[TIME].idxs;
  const step = Math.min(Math.max((plot.cursor.idx ?? last - move) + move, first), last);
  readout.ariaLive = "polite"; // not for the mouse, which would flood a screen reader
  plot.setCursor({ left: Math.max(plot.valToPos(plot.data[TIME][step], "x"), 0), top: 1 });
});
box.addEventListener("blur", () => (readout.ariaLive = "off"));

new ResizeObserver(() => box.clientWidth && plot?.setSize(size())).observe(box);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => plot?.redraw(false));
