// A row for each market. A list typed or pasted into one name is spread over rows.

import { field, fill, itemsOf, rows, unquoted, zoneField } from "../lib/fields.js";
import { isNamed } from "../lib/format.js";

/** Zones named for a country, such as Singapore, are more likely to be meant as markets. */
function isZone(timeZone) {
  try {
    return /\/|^[A-Z]{3,4}$/.test(timeZone) && Boolean(Intl.DateTimeFormat("en", { timeZone }));
  } catch {
    return false;
  }
}

/** `paris, CET, london` is two markets, of which the first has a zone. */
function marketsIn(text) {
  const markets = [];
  for (const item of itemsOf(text)) {
    const last = markets.at(-1);
    if (last && !last.timezone && isZone(item)) last.timezone = item;
    else markets.push({ id: unquoted(item) });
  }
  return markets;
}

export function marketsField() {
  function spread(input, text) {
    let row = input.closest(".row");
    const [first, ...rest] = marketsIn(text);
    fill(row, first ?? {});
    for (const market of rest) {
      const next = element.binding.add(market);
      row.after(next);
      row = next;
    }
  }

  function onpaste(event) {
    const text = event.clipboardData.getData("text");
    // An input would join the lines of a pasted column into one.
    if (!/[\n\t]/.test(text.trim())) return;
    event.preventDefault();
    spread(event.target, text);
  }

  const onchange = ({ target }) => spread(target, target.value);
  const inherited = { placeholder: "As above" };
  const element = rows("markets", "Markets", {
    adding: "Add a market",
    unpack: (markets) => (markets.length > 1 || isNamed(markets[0].id) ? markets : []),
    fields: () => [
      field("id", "Market", null, { required: true, onchange, onpaste }),
      zoneField("timezone", "Its time zone", null, inherited),
      field("day_starts_at", "Its day turns at", null, inherited),
      field("country", "Its country", null, inherited),
    ],
  });
  return element;
}
