// The policies and the generation in force, and how they came to be.

import { get } from "./api.js";
import { append, h } from "./dom.js";
import { percent, text, words } from "./format.js";
import { badge, card, fields, heading, muted, paged, time, value } from "./parts.js";

// Comments recede and rules' names stand out. Each piece is still a text node.
const cedar = (source) =>
  h(
    "pre.cedar",
    { tabindex: 0 },
    source
      .split(/("(?:[^"\\]|\\.)*"|\/\/.*|\b(?:permit|forbid)\b)/)
      .map((piece, index) =>
        index % 2 ? h(piece[0] === '"' ? "span.string" : piece[0] === "/" ? "span.muted" : "strong", piece) : piece,
      ),
  );

export async function rules() {
  const [now, policyChanges, generationChanges] = await Promise.all([
    get("rules"),
    changes("rules/policies", policyChange),
    changes("rules/generations", generationChange),
  ]);
  const policy = ({ name, version, shadow, failure_bound: bound, text: source }) =>
    card(
      [h("span", "Policy ", name, " ", badge(shadow ? "shadow" : "active")), h("code.muted", version)],
      bound != null && h("p.muted", `People may reverse up to ${percent(bound)} of its verdicts.`),
      cedar(source),
    );
  const several = now.policies.filter((each) => !each.shadow).length > 1;
  return [
    heading("Rules", [
      "What the gate judges by, after the constitution.",
      several && ` Policies combine by ${now.combination}.`,
    ]),
    h(
      ".halves",
      h(".stack", now.policies.map(policy)),
      h(
        ".stack",
        card("Policy history", policyChanges),
        card(
          [
            `Generation ${now.generation.number}`,
            h("code.muted", { title: now.generation.digest }, now.generation.digest.slice(0, 12)),
          ],
          definition(now.generation),
        ),
        card("Generation history", generationChanges),
      ),
    ),
  ];
}

async function changes(path, describe) {
  const list = h("ol.changes");
  const item = (event) => {
    const [what, more] = event.erased ? [muted("Erased")] : describe(event.payload, event.event_type);
    const verb = event.event_type.split(".")[1];
    const reason = event.payload?.reason;
    return h(
      "li",
      h("div", what, " ", badge(verb)),
      h(".muted", time(event.ts), " · ", event.actor),
      reason != null && h("p", value(reason)),
      more,
    );
  };
  return [list, await paged(path, { limit: 20 }, (events) => append(list, events.map(item)))];
}

function policyChange({ name, version, rule, shadow, text: source }) {
  const what = [h("strong", name ?? rule), shadow && [" ", badge("shadow", "in shadow")]];
  return [what, source && h("details", h("summary", h("code", version)), cedar(source))];
}

function generationChange({ generation, cause, definition: defined }) {
  const what = [
    h("strong", generation ? `Generation ${text(generation)}` : "A proposal"),
    cause && ` for ${words(cause)}`,
  ];
  return [what, defined && h("details", h("summary", "Definition"), definition(defined))];
}

function definition({ description, provenance = [], demands_basis: basis, schemas = {} }) {
  return fields([
    ["Description", description],
    ["A fact must give", provenance.join(", ") || "no provenance"],
    ["A decision needs", basis ? "a basis" : "no basis"],
    ...Object.entries(schemas).map(([pattern, schema]) => [h("code", pattern), value(schema)]),
  ]);
}
