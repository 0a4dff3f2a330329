// What an analyst can do to an experiment's days and to its run.

import { call, pathOf, save } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { field, tick } from "../lib/fields.js";
import { date, isNamed } from "../lib/format.js";
import { ask, reasonField } from "../lib/forms.js";
import { taskButton } from "../lib/widgets.js";

/** A button that opens a dialog, whose `fields()` are made when it opens. */
export const dialogButton = (label, dialog, fields, attributes) =>
  h("button", { onclick: () => ask(dialog, fields()), ...attributes }, label);

export function stopButtons(info, done) {
  const [baseline] = info.arms;
  const send = (body) => call(`${pathOf(info.id)}/stop`, { body }).then(done);
  const serveField = (arms) =>
    field("serve", "From then on, serve", "Serving a winner ships it with no deploy.", {
      options: arms.map((arm) => [arm, arm === baseline ? `${arm} (the baseline)` : arm]),
      wide: true,
    });
  const arms = info.arms.filter((arm) => !info.dropped.includes(arm));
  if (info.status === "running") {
    const about =
      "Each market finishes the period that it is in, and draws made for later ones are void. Late reports still count. The test cannot be resumed.";
    return dialogButton(
      "Stop",
      { title: `Stop ${info.id}`, about, action: "Stop the experiment", submit: send },
      () => [
        reasonField(),
        serveField(arms),
        tick("immediate", "Stop at once", "For an emergency: it cuts the current period short."),
      ],
    );
  }
  const back = (label) =>
    dialogButton(
      label,
      {
        title: label,
        about: `Every market is told to run ${baseline} from now.`,
        action: `Serve ${baseline}`,
        submit: ({ reason }) => send({ reason, serve: baseline, immediate: true }),
      },
      reasonField,
    );
  if (isRolledOut(info)) return back(`Turn back to ${baseline}`);
  const about = "Every market is told to run this arm. You can turn it back at once.";
  return [
    dialogButton(
      "Roll out",
      { title: "Roll out an arm", about, action: "Serve it", submit: send },
      () => [reasonField(), serveField(arms.slice(1))],
    ),
    !info.interrupted_at && back("Stop at once"),
  ];
}

export const isRolledOut = (info) => info.serve != null && info.serve !== info.arms[0];

const DAY_ACTIONS = {
  exclude: [
    "Exclude",
    "Exclude a day only for a cause that the policy cannot have had a part in. The verdict is then shown both with and without it.",
  ],
  include: ["Put back", "The day counts again."],
  withdraw: [
    "Withdraw",
    "This is for a day that should never have existed, such as a trial call or a wrong year. It leaves the experiment for good.",
  ],
};

const sendDayAction = (experiment, route, { day, ...body }) =>
  call(`${pathOf(experiment)}/days/${day}/${route}`, { body });

/** The ledger has no row for a day of history, so this asks for the date. */
export function withdrawButton(info, done) {
  const [action, about] = DAY_ACTIONS.withdraw;
  const title = "Withdraw a day";
  const submit = (values) => sendDayAction(info.id, "withdraw", values).then(done);
  const options = info.markets.map(({ id }) => [id, id]);
  return dialogButton(title, { title, about, action, submit }, () => [
    field("day", "Day", "A day of history or of the test.", { type: "date", required: true }),
    options.length > 1 && field("market", "Market", null, { options }),
    reasonField(),
  ]);
}

export function dayButtons({ experiment, market, day, excluded }, done) {
  return [excluded ? "include" : "exclude", "withdraw"].map((route) => {
    const [action, about] = DAY_ACTIONS[route];
    const title = `${action} ${date(day)}${isNamed(market) ? ` in ${market}` : ""}`;
    const submit = ({ reason }) =>
      sendDayAction(experiment, route, { day, market, reason }).then(done);
    const look = { class: "quiet", "aria-label": title };
    return dialogButton(action, { title, about, action, submit }, reasonField, look);
  });
}

const downloadButton = (label, route, file) => (info, market) => {
  const name = [info.id, market, file].filter(Boolean).join("-");
  return taskButton(label, () => save(name, `${pathOf(info.id)}/${route}`, { query: { market } }));
};

export const downloadReport = downloadButton("Download report", "report", "report.html");
export const exportLedger = downloadButton("Export CSV", "export", "ledger.csv");
