// One key's history, drawn as the intervals over which each of its records stands.

import { timeAxis } from "./charts.js";
import { fill, h, svg } from "./dom.js";
import { text, when } from "./format.js";
import { moment, timeControls } from "./memory.js";
import { brief, empty, heading, link, marks, muted, paged, redrawing, row, table, time } from "./parts.js";

const HEADERS = ["Value", "Standing", "Stands", "Recorded", "By", "Source"];

const instantOf = (iso) => (iso ? Date.parse(iso) : Infinity);

export async function key(parameters) {
  const { scope, zone, key } = parameters;
  const place = h(".stack");
  const redraw = redrawing("key", parameters, place, async () => {
    const entries = [];
    const drawing = h("div");
    const body = h("tbody");
    const add = (items) => {
      entries.push(...items);
      entries.sort((a, b) => b.record.position - a.record.position);
      fill(drawing, entries.length > 0 && lanes(entries, parameters.as_of));
      fill(
        body,
        entries.map((entry) => row(HEADERS, cells(entry))),
      );
    };
    const asked = { scope, zone, key, known_at: parameters.known_at };
    const foot = await paged("memory/history", asked, add, empty("The system knew no record of this key then."));
    return [
      moment(parameters),
      h("section.card.flush", drawing, foot),
      entries.length > 0 && h("section.card.flush", table(HEADERS, body)),
    ];
  });
  await redraw();
  const about = [link("memory", { scope, zone }, "Memory"), " of ", scope];
  return [heading(key, about), h(".controls", timeControls(parameters, redraw)), place];
}

function lanes(entries, asOf) {
  const marked = Date.parse(asOf) || Date.now();
  const ends = entries.flatMap(({ record, intervals }) => [record.valid_from, record.valid_to, ...intervals.flat()]);
  const axis = timeAxis([marked, ...ends.filter(Boolean).map(instantOf)]);
  const lane = ({ record, intervals }) => {
    const piece = ([from, to]) => {
      const current = instantOf(from) <= marked && marked < instantOf(to);
      const title = `${when(from)} → ${to ? when(to) : "open"}`;
      return axis.bar(".span.stands", instantOf(from), instantOf(to), { class: current && "current", title });
    };
    const stated = axis.bar(".span.stated", instantOf(record.valid_from), instantOf(record.valid_to), {
      title: "As it was stated",
    });
    return h(
      ".lane",
      h(
        ".label",
        h(".line", link("record", { id: record.id }, h("strong", brief(record.value, 60)))),
        h(".line.muted", h("span", "recorded ", time(record.recorded_at))),
      ),
      h(".track", stated, intervals.map(piece)),
    );
  };
  const x = `${axis.at(marked)}%`;
  const legend = [
    ["current", asOf ? "Valid on the chosen day" : "Valid now"],
    ["stands", "Valid at another time"],
    ["stated", "Corrected or retracted"],
  ];
  return [
    h(
      ".timeline",
      h(".lane.top", h(".label.muted", "Value"), axis.scale),
      h(".lanes", entries.map(lane), svg("svg.over", svg("line.marker", { x1: x, x2: x, y1: 0, y2: "100%" }))),
    ),
    h(
      "ul.legend",
      legend.map(([kind, name]) => h("li", h("i", { class: kind }), name)),
    ),
  ];
}

function cells({ record, intervals }) {
  const stands = intervals.map(([from, to]) => h("div", time(from), " → ", to ? time(to) : "open"));
  const source = record.provenance?.source;
  return [
    link("record", { id: record.id }, brief(record.value)),
    marks(record, intervals.length > 0),
    stands.length ? stands : muted("Nowhere"),
    time(record.recorded_at),
    record.actor,
    source != null && brief(text(source), 60),
  ];
}
