// The page as one HTML file, with no scripts and no key, that opens anywhere and prints.

import { picture } from "../lib/chart.js";
import { download, h } from "../lib/dom.js";
import { heading } from "../lib/widgets.js";
import { sections, summaryOf } from "./sections.js";

const POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:";

export async function downloadReport(data) {
  const { info, result } = data;
  const made = `${new Date().toISOString().slice(0, 16).replace("T", " ")} UTC`;
  const about = `${summaryOf(info)} · dayflip report of ${made}, at version ${result.version}`;
  const page = h("div", { class: "page" }, heading(info.id, about), sections(data, {}));
  for (const control of page.querySelectorAll(".controls")) control.remove();
  for (const link of page.querySelectorAll("a")) link.replaceWith(...link.childNodes);
  for (const button of page.querySelectorAll("button")) {
    button.replaceWith(h("span", { class: button.className }, button.textContent));
  }
  const head = h(
    "head",
    h("meta", { charset: "utf-8" }),
    h("meta", { "http-equiv": "Content-Security-Policy", content: POLICY }),
    h("meta", { name: "viewport", content: "width=device-width, initial-scale=1" }),
    h("title", `${info.id} · dayflip report`),
  );
  await freezeCharts(page);
  const rules = [...document.querySelectorAll("link[rel=stylesheet]")].flatMap(({ sheet }) => [
    ...sheet.cssRules,
  ]);
  const style = `<style>${rules.map((rule) => rule.cssText).join("\n")}</style>`;
  const html = `<!doctype html><html lang="en" class="report"><head>${head.innerHTML}${style}</head><body>${h("main", page).outerHTML}</body></html>`;
  download(`${info.id}-report.html`, new Blob([html], { type: "text/html" }));
}

/** A report is always light, whatever the screen that it was made on. */
async function freezeCharts(page) {
  const light = document.body.appendChild(h("div", { class: "report", hidden: true }));
  try {
    for (const chart of page.querySelectorAll("plotly-chart")) {
      const size = chart.matches(".half") ? [520, 200] : [1060, 280];
      chart.replaceWith(
        h("img", { alt: chart.ariaLabel, src: await picture(chart, light, ...size) }),
      );
    }
  } finally {
    light.remove();
  }
}
