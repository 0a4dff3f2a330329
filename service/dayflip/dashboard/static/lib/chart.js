// Plotly charts that follow the theme and their box. The library loads when one is first drawn.

import { h } from "./dom.js";
import { DAY } from "./format.js";
import { notify } from "./poll.js";

const TOKENS = ["ink", "muted", "line", "surface", "treatment", "control", "band", "halo"];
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
export function dayAxis(days) {
  const short = Date.parse(days.at(-1)) - Date.parse(days[0]) < 8 * DAY;
  const ticks = short ? { tickvals: days } : { nticks: 8 };
  return { type: "date", tickformat: "%b %-d", hoverformat: "%a, %b %-d, %Y", ...ticks };
}

/** `figure(colors)` gives `{ data, x, y, shapes }`; the rest of the look is the same for all. */
function compose(figure, themed) {
  const style = getComputedStyle(themed);
  const colors = Object.fromEntries(TOKENS.map((name) => [name, style.getPropertyValue(`--${name}`)]));
  const { data, x, y, shapes } = figure(colors);
  const axis = { fixedrange: true, automargin: true, zeroline: false, gridcolor: colors.line };
  const spike = { spikecolor: colors.muted, spikethickness: -1, spikedash: "solid" };
  const layout = {
    shapes,
    xaxis: { ...axis, ...spike, showgrid: false, ticklabelstandoff: 6, tickangle: 0, ...x },
    yaxis: { ...axis, ticklabelstandoff: 6, nticks: 6, ...y },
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
    const composed = compose(this.#figure, this);
    Object.assign(composed.layout, { width: this.clientWidth, height: this.clientHeight });
    await Plotly.react(this.#plot, composed);
  };
}

customElements.define("plotly-chart", Chart);

/** `label` says what the chart shows, for a reader who cannot see it. */
export function chart(label, figure, size = "") {
  const element = h("plotly-chart", { role: "img", "aria-label": label, class: size });
  element.figure = figure;
  return element;
}

/** A chart as the address of an SVG picture, in the colours of the element `themed`. */
export async function picture(element, themed, width, height) {
  const Plotly = await plotly();
  return Plotly.toImage(compose(element.figure, themed), { format: "svg", width, height });
}
