// The calls that a platform makes, complete enough to paste into a shell.

import { pathOf } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, every, isNamed, stepMinutes } from "../lib/format.js";
import { caller, may } from "../lib/session.js";
import { card, linkButton, linkTo, note, taskButton } from "../lib/widgets.js";
import { periodOf, switchesWithinDay } from "./arms.js";

const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;
const addressOf = (path) => new URL(path, location.href).href;

/** The reader's own key is never shown: it may be an admin's, and this text gets passed around. */
const curl = (path, json) =>
  [
    `curl ${quoted(addressOf(path))}`,
    '-H "Authorization: Bearer $DAYFLIP_KEY"',
    "-H 'Content-Type: application/json'",
    `-d ${quoted(json)}`,
  ].join(" \\\n  ");

const keyAdvice = () =>
  caller.keyless
    ? "This server has no keys yet, so the calls need none and work only on its own machine."
    : [
        "Set ",
        h("code", "DAYFLIP_KEY"),
        " to a key from ",
        h("code", "dayflip keys create --scope write"),
        ".",
      ];

function snippet(title, about, text) {
  const copy = taskButton("Copy", () => navigator.clipboard.writeText(text));
  return card(
    // A page that is served over plain HTTP has no clipboard.
    { title, about, tools: navigator.clipboard && copy },
    h("pre", { tabindex: 0, role: "group", "aria-label": `Code: ${title}` }, text),
  );
}

/** The date that a market is in, by its own clock. */
function today(timeZone, turns) {
  const local = new Date().toLocaleString("sv-SE", { timeZone }).replace(" ", "T");
  const since = Date.parse(`${local}Z`) - Date.parse(`1970-01-01T${turns}Z`);
  return new Date(since).toISOString().slice(0, 10);
}

export function integration({ info, market: chosen }) {
  const place = info.markets.find(({ id }) => id === chosen) ?? info.markets[0];
  const zone = place.timezone ?? info.timezone;
  const turns = place.day_starts_at ?? info.day_starts_at;
  const day = today(zone, turns);
  const market = isNamed(place.id) || info.markets.length > 1 ? place.id : undefined;
  const named = { experiment: info.id, market };
  const zeros = (names, value) => Object.fromEntries(names.map((name) => [name, value]));
  const state = info.design === "nmdp" && info.state.length ? zeros(info.state, 0) : undefined;
  const metrics = info.metrics.flatMap((one) => [one.column ?? one.id, one.per]);
  const columns = [info.reward, info.per, ...info.state, ...info.covariates, ...metrics];
  const lines = [...new Set(columns.filter(Boolean))].map(
    (name) => `    ${JSON.stringify(name)}: [${Array(info.steps).fill(0).join(", ")}]`,
  );
  const opening = JSON.stringify({ ...named, day }).slice(0, -1);
  const where = market ? ` in ${market}` : "";
  const others = info.markets.length > 1 ? " Choose a market above to see its calls." : "";
  const values =
    info.steps > 1
      ? `Each column has ${count(info.steps, "value")}, one for every ${every(stepMinutes(info))} from ${turns} ${zone}, with null for a missing one.`
      : `Each column has the value for the day that starts at ${turns} ${zone}.`;
  const hourly = switchesWithinDay(info) || periodOf(info) === "auto";
  return [
    snippet(
      `Ask which arm to run${where}`,
      [
        "Run the ",
        h("code", "arm"),
        " in the answer until its ",
        h("code", "ends_at"),
        `, then ask again. ${info.first_day ? "" : "The first call starts the experiment. "}`,
        keyAdvice(),
        others,
      ],
      curl("assign", JSON.stringify({ ...named, state })),
    ),
    hourly &&
      snippet(
        "Or fetch the schedule ahead",
        "It lists every period of these days, so your platform can switch on time through an outage.",
        curl(`${pathOf(info.id)}/schedule`, JSON.stringify({ market, from: day, to: day })),
      ),
    snippet(
      `Report each finished day${where}`,
      [
        `${values} Put your own figures in place of the zeros. Or upload a file, or let `,
        h("code", "dayflip sync"),
        " read the days from your warehouse.",
      ],
      curl("observe", `${opening},"trajectory":{\n${lines.join(",\n")}\n  }}`),
    ),
  ];
}

export function gettingStarted({ info, result }) {
  const { history } = result.days;
  const upload = linkButton(linkTo("upload", { id: info.id }), "Upload history", "primary");
  return card(
    { title: "No day has been assigned yet", tools: !history && may("write") && upload },
    h(
      "p",
      history
        ? `${count(history, "day")} of history ${history === 1 ? "is" : "are"} stored.`
        : "Upload history first, if you have it. Days from before the test make its answer come sooner.",
    ),
    note("Give this page to your engineers. The calls below stay on the Integrate tab."),
  );
}
