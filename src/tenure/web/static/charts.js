// Bar charts by day, and the time axis that runs and intervals lie along.

import { h } from "./dom.js";
import { DAY, compact, isoDay, number } from "./format.js";

function roundUp(highest) {
  const power = 10 ** Math.floor(Math.log10(highest));
  return Math.max(2, [1, 2, 4, 6, 8, 10].find((step) => step * power >= highest) * power);
}

// Each series is [name, colour, day => number]. They are stacked, unless `overlaid`: then each hides a part of the last.
export function barChart(report, series, { overlaid = false, unit = compact } = {}) {
  const summaries = new Map(report.days.map((summary) => [summary.day, summary]));
  const days = [];
  for (let at = Date.parse(report.since); at <= Date.parse(report.until); at += DAY) {
    const summary = summaries.get(isoDay(at));
    days.push({ day: isoDay(at), values: series.map(([, , read]) => (summary && read(summary)) || 0) });
  }
  const heightOf = ({ values }) => (overlaid ? Math.max(...values) : values.reduce((sum, each) => sum + each));
  const highest = Math.max(...days.map(heightOf));
  if (!highest)
    return h(
      ".chart.none.muted",
      overlaid && series[0][2](report.total) === 0 ? `All ${unit(0)}` : "None in these days",
    );
  const top = roundUp(highest);
  const column = ({ day, values }) =>
    h(
      ".column",
      { title: [day, ...series.map(([name], index) => `${name}: ${number(values[index])}`)].join("\n") },
      values.map(
        (each, index) => each > 0 && h("i", { class: series[index][1], style: { height: `${(100 * each) / top}%` } }),
      ),
    );
  const legend = series
    .filter(([, , read]) => overlaid || read(report.total))
    .map(([name, colour, read]) =>
      h("li", h("i", { class: colour }), name, h("strong", unit(read(report.total) ?? 0))),
    );
  return [
    h(
      ".chart",
      { role: "img", "aria-label": `By day, from ${report.since} to ${report.until}. The legend has the totals.` },
      h(
        ".ticks",
        [top, top / 2, 0].map((each) => h("span", each ? unit(each) : "0")),
      ),
      h(".bars", { class: overlaid && "overlaid" }, days.map(column)),
      h(".days", h("span", report.since), h("span", report.until)),
    ),
    h("ul.legend", legend),
  ];
}

// `at` gives an instant's place in percent. The margins leave room for a mark at either end.
export function timeAxis(instants) {
  const [first, last] = [Math.min(...instants), Math.max(...instants)];
  const margin = Math.max((last - first) * 0.06, 1000);
  const [start, span] = [first - margin, last - first + 2 * margin];
  const at = (instant) => Math.min(100, Math.max(0, (100 * (instant - start)) / span));
  const label = (share) => {
    const iso = new Date(start + share * span).toISOString();
    if (span > 4 * DAY) return iso.slice(0, -14);
    return span > 600_000 ? iso.slice(5, 16).replace("T", " ") : iso.slice(11, 19);
  };
  const scale = h(
    ".scale",
    [1, 3, 5, 7].map((eighth) => h("span", label(eighth / 8))),
  );
  const bar = (selector, from, to, ...children) => {
    const element = h(selector, ...children);
    element.style.left = `${at(from)}%`;
    element.style.width = `${at(to) - at(from)}%`;
    return element;
  };
  return { at, scale, bar };
}
