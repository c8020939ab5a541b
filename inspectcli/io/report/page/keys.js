// The keyboard. Keys that are typed into a filter, or held down, mark nothing.
const KEYS = new Map([
  ["arrowright", () => move(1)],
  ["arrowleft", () => move(-1)],
  ["j", () => move(1)],
  ["k", () => move(-1)],
  ["o", () => $("overlays").click()],
]);
const MARKING_KEYS = new Map([
  ["c", () => mark("confirmed")],
  ["f", () => mark("false")],
  ["r", () => mark("repaired")],
  ["u", () => mark("")],
  ...classes.slice(0, 9).map((label, index) => [`${index + 1}`, () => mark("confirmed", label)]),
]);

function actionFor(event) {
  const key = event.key.toLowerCase();
  if (event.ctrlKey || event.metaKey || event.altKey) return key === "p" && !event.altKey && printAll;
  if (event.target.closest("#filters")) return undefined;
  if (key === "enter") return selected && !event.target.closest("button, a, dialog") && (() => openViewer(selected));
  return KEYS.get(key) ?? (!event.repeat && MARKING_KEYS.get(key));
}

addEventListener("keydown", (event) => {
  const action = actionFor(event);
  if (!action) return;
  event.preventDefault();
  action();
});
