// Generated data: five weeks of hourly load at two substations, with two outages of the meter and one surge.

const HOURS = 35 * 24;
const FIRST = Date.UTC(2026, 1, 6); // a Friday
const isLost = (step) => (step >= 415 && step < 446) || (step >= 702 && step < 711);

/** Standard normal draws, the same on every visit. */
function normals(seed) {
  const uniform = () => (seed = (seed * 48271) % 2147483647) / 2147483647;
  return () => Math.sqrt(-2 * Math.log(uniform())) * Math.cos(2 * Math.PI * uniform());
}

function load(seed, base, shape) {
  const normal = normals(seed);
  let weather = 0;
  return Array.from({ length: HOURS }, (_, step) => {
    const time = new Date(FIRST + step * 3600e3);
    const peak = (at, width) => Math.exp(-(((time.getUTCHours() - at) / width) ** 2));
    weather = 0.97 * weather + 0.011 * normal();
    return base * shape(peak, time.getUTCDay() % 6 === 0) * (1 + weather + 0.018 * normal());
  });
}

export function exampleFile() {
  const homes = load(20260205, 410, (peak, weekend) =>
    1 + (weekend ? 0.42 * peak(11, 3.6) : 0.5 * peak(8, 2) + 0.3 * peak(13, 4)) + (weekend ? 0.62 : 0.8) * peak(18.6, 2.9));
  const offices = load(19750311, 260, (peak, weekend) => 1 + (weekend ? 0.15 : 1) * (peak(10, 3) + 0.9 * peak(15, 3)));
  homes[770] += 270;
  const rows = homes.map((value, step) => {
    const time = new Date(FIRST + step * 3600e3).toISOString().slice(0, 16).replace("T", " ");
    return [time, isLost(step) ? "" : value.toFixed(1), offices[step].toFixed(1)].join(",");
  });
  return new File([["time,Riverside load (kW),Business park load (kW)", ...rows].join("\n")], "substations.csv");
}
