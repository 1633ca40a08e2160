// Explores the page with keys, then replaces it with what was seen, as JSON.
(async () => {
  const all = (selector) => [...document.querySelectorAll(selector)];
  const one = (selector) => document.querySelector(selector);
  const texts = (selector) => all(selector).map((found) => found.textContent);
  const press = (...keys) => keys.forEach((key) => document.activeElement.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true })));
  const level = (depth) => `.frame[aria-level="${depth + 1}"]`;
  const state = () => ({ graph: one("#graph").value, widest: one(level(1)).textContent, zoomed: !one("#reset").disabled });

  const seen = { at_first: state(), note: one("#functions-note").textContent };
  if (!location.hash) {
    seen.rows = all("#functions tr").map((row) => [...row.cells].map((cell) => cell.textContent).join(" "));
    seen.seconds = parseFloat(all("#facts dt").find((term) => term.textContent === "Duration").nextSibling.textContent);
    seen.broken_cells = all("#functions td").filter((cell) => cell.offsetHeight > 30).length;

    one('#functions [tabindex="0"]').focus();
    press("ArrowDown", "Enter");
    const [match, pane] = [".match", "#flame-view"].map((selector) => one(selector).getBoundingClientRect());
    seen.picked = {
      matched: one("#matched").textContent,
      matches: texts(".match"),
      in_view: pane.top <= match.top && match.bottom <= pane.bottom,
      callers: texts("#calls .callers button"),
    };
    for (let times = 0; times < 2; times++) all("#functions th button")[3].click();
    seen.last_by_name = one("#functions tbody .left").textContent;

    one("#graph").value = "callees";
    one("#graph").dispatchEvent(new Event("change"));
    seen.inverted = texts(level(1));
    one("#flame-view").focus();
    press("Escape", "ArrowDown", "ArrowRight", "Enter");
    Object.assign(seen, { zoomed: state(), address: location.hash });
    press("/", "Escape");
    seen.after_escape = state();
    await new Promise((done) => (addEventListener("popstate", done), history.back()));
    seen.after_back = state();
  }
  document.body.textContent = JSON.stringify(seen);
})();
