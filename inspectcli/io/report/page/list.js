// The list of cards. Of a long one only the start is made at once, so that its length costs no time.
const BATCH = 40;
const AT_ONCE = 200;
const NOT_MARKED = "not marked";
const URGENCY = ["missing", "loose", "grown", "new", "unsure", "not found again", "not seen", "unchanged", "confirmed"];
const collator = new Intl.Collator(undefined, { numeric: true });
const rank = (status) => (URGENCY.includes(status) ? URGENCY.indexOf(status) : URGENCY.length);
const urgency = (row) => (isClosed(row) ? 99 : Math.min(URGENCY.length, ...statusesOf(row).map(rank)));
const ORDERS = {
  number: () => 0,
  score: (a, b) => (b.score ?? 1) - (a.score ?? 1),
  length: (a, b) => (b.length ?? 0) - (a.length ?? 0),
  class: (a, b) => collator.compare(labelOf(a), labelOf(b)),
  status: (a, b) => urgency(a) - urgency(b),
};

let shown = rows;
let selected;
loadMarks();
const plots = makePlots();

function listCard(row) {
  const element = card(row);
  element.tabIndex = 0;
  element.classList.toggle("selected", row === selected);
  element.onfocus = () => select(row);
  element.onclick = () => openViewer(row);
  return element;
}

const cardOf = (row) => $("cards").children[shown.indexOf(row)];

function showUpTo(count) {
  for (const row of shown.slice($("cards").children.length, count)) $("cards").append(listCard(row));
  $("more").hidden = count >= shown.length;
}
const showMore = () => showUpTo($("cards").children.length + BATCH);

function filter() {
  const [label, status, score, search] = ["class", "status", "score", "search"].map((id) => $(id).value);
  const wanted = search.trim().toLowerCase();
  shown = rows.filter(
    (row) =>
      (!label || labelOf(row) === label) &&
      (!status || (status === NOT_MARKED ? !reviewOf(row) : statusesOf(row).includes(status))) &&
      (row.score ?? 1) >= Number(score) &&
      (!wanted || [`${row.number}`, `#${row.number}`].includes(wanted) || photos[row.photo].id.toLowerCase().includes(wanted)),
  );
  shown.sort(ORDERS[$("sort").value]);
  if (!shown.includes(selected)) selected = undefined;
  const some = shown.length < rows.length;
  const terms = [label, status, Number(score) && `score from ${score}`, wanted && `“${search}”`].filter(Boolean);
  $("shown").textContent = some ? `${number(shown.length)} of ${number(rows.length)}` : number(rows.length);
  $("filtered").textContent = some ? `This list is filtered and leaves defects out: ${terms.join(", ")}.` : "";
  $("cards").replaceChildren();
  showUpTo(rows.length <= AT_ONCE ? AT_ONCE : BATCH);
  for (const { draw } of plots) draw(shown);
}

function select(row) {
  cardOf(selected)?.classList.remove("selected");
  selected = row;
  if (!shown.includes(row)) return;
  if (!cardOf(row) && shown.indexOf(row) === $("cards").children.length) showMore();
  cardOf(row)?.classList.add("selected");
}

// A card stays where it is when its mark no longer fits the filter, so that a slip can be undone.
function refresh(row) {
  cardOf(row)?.replaceWith(listCard(row));
  showProgress();
  for (const { draw } of plots) draw(shown);
}

async function printAll() {
  showUpTo(shown.length);
  const loading = [...$("cards").querySelectorAll("img")].filter((image) => !image.complete);
  await Promise.all(loading.map((image) => new Promise((done) => (image.onload = image.onerror = done))));
  print();
}

const statuses = new Set([...rows.flatMap((row) => [row.status, row.change]).filter(Boolean), NOT_MARKED, "confirmed", "false"]);
if (rows.some((row) => row.change)) statuses.add("repaired");
$("status").append(...[...statuses].map((status) => new Option(status, status)));
$("class").append(...classes.map((label) => new Option(label, label)));
$("cards").classList.toggle("pairs", hasBefores);
$("filters").oninput = filter;
$("filters").onsubmit = (event) => event.preventDefault();
$("more").onclick = showMore;
$("print").onclick = printAll;
addEventListener("beforeprint", () => showUpTo(shown.length));
addEventListener("storage", () => (loadMarks(), filter(), showProgress())); // The same report, open in another tab.
new IntersectionObserver(([end]) => end.isIntersecting && showMore(), { rootMargin: "600px" }).observe($("more"));
filter();
showProgress();
