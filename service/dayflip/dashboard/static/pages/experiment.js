import { downloadReport, stopButtons } from "../experiment/actions.js";
import { alerts, loadAlerts } from "../experiment/alerts.js";
import { load } from "../experiment/data.js";
import { integration } from "../experiment/integrate.js";
import { resultSections, stopNotice, summaryOf } from "../experiment/sections.js";
import { amendments, management, settings } from "../experiment/settings.js";
import { call, pathOf } from "../lib/api.js";
import { h, patch } from "../lib/dom.js";
import { poll, stampOf } from "../lib/poll.js";
import { may } from "../lib/session.js";
import { empty, heading, linkButton, linkTo, picker, remember } from "../lib/widgets.js";

/** `load(info, scope, signal)` fetches what `draw(data, view, actions)` shows. */
const TABS = new Map([
  [null, { title: "Result", load, draw: resultSections }],
  ["integrate", { title: "Integrate", load: () => ({}), draw: integration }],
  [
    "settings",
    {
      title: "Settings",
      load: loadAlerts,
      // A delivery does not move the experiment's version.
      always: true,
      draw: (data, view, { refresh }) => [
        settings(data.info),
        amendments(data.info),
        alerts(data, refresh),
        management(data.info, refresh),
      ],
    },
  ],
]);

export function experimentPage(root, params, signal) {
  const id = params.get("id");
  const tab = TABS.has(params.get("tab")) ? params.get("tab") : null;
  const { load, draw: drawTab, always } = TABS.get(tab);
  // What the reader has chosen: `scope` decides what is fetched, and `view` only what is drawn.
  let scope = { market: params.get("market"), charted: null, ends: [] };
  const view = { offset: 0, flagged: false };
  let info, data, failed;

  async function update() {
    const wanted = scope;
    try {
      const fetched = await call(pathOf(id), { signal });
      // One replica may be a moment behind another.
      if (!(fetched.version < info?.version)) info = fetched;
      const stamp = stampOf(info);
      if (data?.stamp === stamp && data.scope === wanted && !always) return;
      if (!data) draw();
      data = { info, ...wanted, ...(await load(info, wanted, signal)), stamp, scope: wanted };
      failed = false;
    } catch (error) {
      failed = true;
      // Figures that were fetched for another choice must not stand under this one.
      if (data?.scope !== scope) data = null;
      draw();
      throw error;
    }
    draw();
  }

  const refresh = poll(update, signal);
  const actions = {
    refresh,
    show(change) {
      Object.assign(view, change);
      draw();
    },
    fetch(change) {
      scope = { ...scope, ...change };
      if (change.ends) view.offset = 0;
      remember("experiment", { id, tab, market: scope.market });
      draw();
      refresh();
    },
  };

  function draw() {
    if (signal.aborted) return;
    const { market } = scope;
    const waiting = failed
      ? empty("This could not be loaded. ", h("a", { href: "#/" }, "Back to the experiments"))
      : empty("Loading…");
    const busy = Boolean(data) && data.scope !== scope;
    patch(
      root,
      info ? heading(id, summaryOf(info), tools(info, market, actions)) : heading(id),
      info && [stopNotice(info), tabs(id, tab, market)],
      h(
        "div",
        { class: "stack", "data-key": "body", "aria-busy": String(busy) },
        data?.market === market ? drawTab(data, view, actions) : waiting,
      ),
    );
  }

  draw();
}

const tabs = (id, current, market) =>
  h(
    "nav",
    { class: "tabs", "aria-label": "Experiment" },
    [...TABS].map(([tab, { title }]) => {
      const href = linkTo("experiment", { id, tab, market });
      return h("a", { href, "aria-current": tab === current && "page" }, title);
    }),
  );

function tools(info, market, actions) {
  const markets = [["", "All markets"], ...info.markets.map(({ id }) => [id, id])];
  const choose = (chosen) => actions.fetch({ market: chosen || null, ends: [] });
  return [
    info.markets.length > 1 && picker("Market", markets, market ?? "", choose),
    may("write") && linkButton(linkTo("upload", { id: info.id }), "Upload days"),
    downloadReport(info, market),
    may("admin") && stopButtons(info, actions.refresh),
  ];
}
