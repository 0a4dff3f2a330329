import { key } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { field, fieldsOf } from "../lib/fields.js";
import { form, primary } from "../lib/forms.js";
import { identify } from "../lib/session.js";
import { callout, heading } from "../lib/widgets.js";

/** `why` says what was wrong with the key in use, if there was one. */
export function signInPage(root, why, signedIn) {
  async function submit({ token }) {
    await identify({ token });
    key.set(token);
    signedIn();
  }

  const help = ["An operator makes one with ", h("code", "dayflip keys create"), "."];
  const input = field("token", "Key", help, {
    type: "password",
    autocomplete: "current-password",
    required: true,
    pattern: " *[!-~]+ *",
    wide: true,
  });
  const refusal = why && callout("warn", why);
  root.classList.add("narrow");
  root.append(
    heading("Sign in", "The key is kept until you close this tab."),
    h("div", { class: "card" }, refusal, form(submit, fieldsOf(input), primary("Sign in"))),
  );
  root.querySelector("input").focus();
}
