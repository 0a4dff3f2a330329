// Everything that an experiment's page shows, fetched at one version or later.

import { call, pathOf } from "../lib/api.js";

const PAGE = 500;
/** Rows of the ledger held at once. It is more than a date can have, at one row a market. */
const WINDOW = 3000;

/**
 * `market` narrows the whole page, and `charted` is the one whose allocation is drawn. `ends` are
 * the offsets at which the reader stepped back through the ledger.
 */
export async function load(info, { market, charted, ends }, signal) {
  const get = (path, query) =>
    call(path, { query: { market, min_version: info.version, ...query }, signal });
  const own = (view, query) => get(`${pathOf(info.id)}/${view}`, query);
  const pooled = info.markets.length > 1 && !market;
  charted = market ?? charted ?? info.markets[0].id;
  const [result, { points }, profiles, ledger, single] = await Promise.all([
    get("ate", { experiment: info.id }),
    own("timeline"),
    own("profiles"),
    ledgerWindow((query) => own("days", query), ends.at(-1)),
    pooled && ledgerWindow((query) => own("days", { ...query, market: charted })),
  ]);
  addFlags(ledger.rows, result.warnings);
  const draws = (single || ledger).rows;
  return { pooled, charted, result, points, profiles, ledger, draws };
}

/** Two things that the server says elsewhere are shown among a day's flags. */
function addFlags(rows, warnings) {
  const keyOf = ({ market, day }) => `${day} ${market}`;
  const named = new Set(warnings.flatMap(({ days }) => days.map(keyOf)));
  for (const row of rows) {
    if (row.cut_at === 0) row.flags = ["void"];
    if (named.has(keyOf(row))) row.flags.push("warned");
  }
}

/** The whole dates that fit in the window, up to the row `end` or else the last. */
async function ledgerWindow(page, end) {
  const { total } = await page({ limit: 1 });
  end ??= total;
  const start = Math.max(0, end - WINDOW);
  const asked = [];
  for (let offset = start; offset < end; offset += PAGE) {
    asked.push(page({ offset, limit: Math.min(PAGE, end - offset) }));
  }
  const fetched = (await Promise.all(asked)).flatMap(({ days }) => days);
  const rows = start ? fetched.filter(({ day }) => day !== fetched[0].day) : fetched;
  return { rows, total, start: end - rows.length };
}
