// Plotly charts that follow the theme and their box. The library loads when one is first drawn.

import { h } from "./dom.js";
import { DAY } from "./format.js";
import { notify } from "./poll.js";

const ARMS = Array.from({ length: 6 }, (_, index) => `arm-${index}`);
const TOKENS = ["ink", "muted", "line", "surface", "treatment", "band", "halo", ...ARMS];
const dark = matchMedia("(prefers-color-scheme: dark)");
let loading;

function plotly() {
  return (loading ??= new Promise((resolve, reject) => {
    const onerror = () => {
      loading = null;
      reject(new Error("The charts could not be loaded."));
    };
    const onload = () => resolve(window.Plotly);
    document.head.append(h("script", { src: "static/plotly.min.js", onload, onerror }));
  }));
}

/** Plotly reads tags and entities in any label, so a user's text must pass through this. */
export const literal = (text) =>
  text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

/** Whole days only: left alone, a short axis gets a tick every few hours. */
export function dayAxis(days, ticks) {
  const span = (Date.parse(days.at(-1)) - Date.parse(days[0])) / DAY;
  const whole = span < 2 * ticks && { tick0: days[0], dtick: span < ticks ? DAY : 2 * DAY };
  return { type: "date", tickformat: "%b %-d", hoverformat: "%a, %b %-d, %Y", ...whole };
}

/**
 * `figure(colors, ticks)` gives `{ data, x, y, shapes }`, where `ticks` is how many labels fit
 * along the bottom. The rest of the look is the same for all.
 */
function compose(element) {
  const { figure, clientWidth: width, clientHeight: height } = element;
  const style = getComputedStyle(element);
  const colors = Object.fromEntries(
    TOKENS.map((name) => [name, style.getPropertyValue(`--${name}`)]),
  );
  const ticks = Math.max(4, Math.floor(width / 120));
  const { data, x, y, shapes } = figure(colors, ticks);
  const axis = {
    fixedrange: true,
    automargin: true,
    ticklabelstandoff: 6,
    zeroline: false,
    gridcolor: colors.line,
  };
  const spike = { spikecolor: colors.muted, spikethickness: -1, spikedash: "solid" };
  const layout = {
    width,
    height,
    shapes,
    xaxis: { ...axis, ...spike, showgrid: false, tickangle: 0, nticks: ticks, ...x },
    yaxis: { ...axis, nticks: 6, ...y },
    margin: { t: 8, r: 16, b: 28, l: 60 },
    font: { family: style.fontFamily, size: 12, color: colors.muted },
    paper_bgcolor: colors.surface,
    plot_bgcolor: colors.surface,
    showlegend: false,
    hovermode: "x unified",
    hoverlabel: { bgcolor: colors.surface, bordercolor: colors.line, font: { color: colors.ink } },
  };
  return { data, layout, config: { displayModeBar: false } };
}

class Chart extends HTMLElement {
  #figure;
  #plot = h("div");
  #sizes = new ResizeObserver(() => this.#draw());

  get figure() {
    return this.#figure;
  }

  set figure(figure) {
    if (figure === this.#figure) return;
    this.#figure = figure;
    if (this.isConnected) this.#draw();
  }

  connectedCallback() {
    this.append(this.#plot);
    this.#sizes.observe(this);
    dark.addEventListener("change", this.#draw);
  }

  disconnectedCallback() {
    this.#sizes.disconnect();
    dark.removeEventListener("change", this.#draw);
    window.Plotly?.purge(this.#plot);
  }

  #draw = async () => {
    const Plotly = await plotly().catch((error) => notify(error.message));
    if (!Plotly || !this.isConnected) return;
    await Plotly.react(this.#plot, compose(this));
  };
}

customElements.define("plotly-chart", Chart);

/** `label` says what the chart shows, for a reader who cannot see it. */
export function chart(label, figure, size = "") {
  const element = h("plotly-chart", { role: "img", "aria-label": label, class: size });
  element.figure = figure;
  return element;
}
