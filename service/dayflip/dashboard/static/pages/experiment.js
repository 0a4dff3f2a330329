import { stop } from "../experiment/actions.js";
import { load } from "../experiment/data.js";
import { downloadReport } from "../experiment/report.js";
import { sections, summaryOf } from "../experiment/sections.js";
import { call, pathOf } from "../lib/api.js";
import { h, patch } from "../lib/dom.js";
import { notify, poll, stampOf } from "../lib/poll.js";
import { empty, heading, linkTo, picker } from "../lib/widgets.js";

export function experimentPage(root, params, signal) {
  const id = params.get("id");
  // What the reader has chosen: `scope` decides what is fetched, and `view` only what is drawn.
  const scope = { market: params.get("market"), charted: null, ends: [] };
  const view = { offset: 0, flagged: false };
  let data, loaded;

  async function update() {
    const info = await call(pathOf(id), { signal });
    const stamp = JSON.stringify([stampOf(info), scope]);
    if (stamp === loaded) return;
    data = await load(info, { ...scope }, signal);
    loaded = stamp;
    draw();
  }

  function failed(error) {
    if (!data) patch(root.lastChild, h("a", { href: "#/" }, "Back to the experiments"));
    throw error;
  }

  root.append(heading(id), empty("Working out the result…"));
  const refresh = poll(() => update().catch(failed), signal);

  const actions = {
    refresh,
    show(change) {
      Object.assign(view, change);
      draw();
    },
    fetch(change) {
      Object.assign(scope, change);
      if (change.ends) view.offset = 0;
      history.replaceState(null, "", linkTo("experiment", { id, market: scope.market }));
      refresh();
    },
  };

  function draw() {
    if (signal.aborted) return;
    patch(
      root,
      heading(id, summaryOf(data.info), tools(data, actions)),
      sections(data, view, actions),
    );
  }
}

function tools(data, actions) {
  const { info, market } = data;
  const markets = [["", "All markets"], ...info.markets.map(({ id }) => [id, id])];
  const choose = (chosen) => actions.fetch({ market: chosen || null, ends: [] });
  const onclick = () => downloadReport(data).catch((error) => notify(error.message));
  const stopping = info.status === "running" ? "Stop" : "Stop at once";
  return [
    info.markets.length > 1 && picker("Market", markets, market ?? "", choose),
    h("a", { class: "button", href: linkTo("upload", { id: info.id }) }, "Upload days"),
    h("button", { onclick }, "Download report"),
    !info.interrupted_at && h("button", { onclick: () => stop(info, actions.refresh) }, stopping),
  ];
}
