import { call, key } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { field, fieldsOf, form, primary } from "../lib/forms.js";
import { heading } from "../lib/widgets.js";

export function signInPage(root, signedIn) {
  async function submit({ token }) {
    await call("experiments", { query: { limit: 1 }, token });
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
  root.classList.add("narrow");
  root.append(
    heading("Sign in", "The key is kept until you close this tab."),
    h("div", { class: "card" }, form(submit, fieldsOf(input), primary("Sign in"))),
  );
  root.querySelector("input").focus();
}
