// What an analyst can do to an experiment.

import { call, pathOf, request } from "../lib/api.js";
import { download } from "../lib/dom.js";
import { ask, field, tick } from "../lib/forms.js";
import { notify } from "../lib/poll.js";

// Required for a stop too, where it keeps a stray Enter from ending the experiment.
const reasonField = () =>
  field("reason", "Reason", "It goes on record with the name of your key.", {
    required: true,
    maxlength: 500,
    wide: true,
  });

export function stop(info, done) {
  ask(
    {
      title: `Stop ${info.id}`,
      about:
        "Every market runs control from its next day. Late reports still count. A stop cannot be undone.",
      action: "Stop the experiment",
      submit: (body) => call(`${pathOf(info.id)}/stop`, { body }).then(done),
    },
    reasonField(),
    tick(
      "immediate",
      "Switch to control at once",
      "For an emergency: it cuts today short.",
      info.status === "stopped",
    ),
  );
}

export function setExcluded({ experiment, market, day, excluded }, words, done) {
  const path = `${pathOf(experiment)}/days/${day}/${excluded ? "include" : "exclude"}`;
  const about = excluded
    ? `It was excluded because: ${excluded}`
    : "Exclude a day only for a cause that the policy cannot have had a part in. The result is then shown both with and without it.";
  const submit = ({ reason }) => call(path, { body: { market, reason } }).then(done);
  ask({ ...words, about, submit }, reasonField());
}

export async function exportFile(info, market) {
  try {
    const reply = await request(`${pathOf(info.id)}/export`, { query: { market } });
    download(`${info.id}-ledger.csv`, await reply.blob());
  } catch (error) {
    notify(error.message);
  }
}
