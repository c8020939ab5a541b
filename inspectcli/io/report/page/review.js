// The marks of a review: kept in the browser, and exported as a copy of the report's COCO file.
const STORE = `inspect-review-${report.id}`;
let storable = true;

function loadMarks() {
  try {
    const marks = JSON.parse(localStorage.getItem(STORE) ?? "{}");
    for (const row of rows) row.mark = marks[row.number];
  } catch {
    storable = false;
  }
}

function saveMarks() {
  const marks = Object.fromEntries(rows.filter((row) => row.mark).map((row) => [row.number, row.mark]));
  try {
    localStorage.setItem(STORE, JSON.stringify(marks));
  } catch {
    storable = false;
  }
}

function showProgress() {
  const done = `${number(rows.filter(reviewOf).length)} of ${number(rows.length)} marked`;
  $("progress").textContent = storable ? done : `${done}. This browser does not keep marks: export before you close it.`;
  $("progress").classList.toggle("failed", !storable);
}

// The export is saved wherever the browser likes, so a page on disk names its pictures in full, from where it lies.
function fullPath(path) {
  if (/^(\/|\w:)/.test(path) || location.protocol !== "file:" || location.host) return path;
  const names = decodeURIComponent(location.pathname).replace(/^\/(?=\w:)|\/[^/]*$/g, "").split("/");
  for (const name of path.split("/")) name === ".." ? names.length > 1 && names.pop() : names.push(name);
  return names.join("/");
}

function confirm(annotation, row, idOf) {
  const { defect } = annotation.attributes;
  if (labelOf(row) !== row.label) defect.model_label ??= row.label;
  // With its score, a threshold could drop what a person has confirmed.
  defect.model_score ??= annotation.score;
  delete annotation.score;
  annotation.category_id = idOf(labelOf(row));
  return annotation;
}

// What is left of a closed defect: a tight bolt, a picture of the sound class, or nothing.
function remains(annotation, row, stages, idOf) {
  const { score, attributes, ...rest } = annotation;
  const classify = stages.findLast((each) => each.stage === "classify");
  if (row.change?.startsWith("not ")) return undefined;
  if (row.status && stages.some((each) => each.stage === "pair")) {
    return { ...rest, attributes: { ...attributes, status: "tight", defect: undefined } };
  }
  const isSound = row.length === undefined && classify?.background && !classify.scan;
  return isSound ? { ...rest, category_id: idOf(classify.background) } : undefined;
}

function reviewedPicture(image, annotations, context) {
  const { byNumber, stages, idOf } = context;
  const attributes = (image.attributes ??= {});
  const kept = [];
  let [marked, teaches] = [attributes.closed_defects?.length ?? 0, true];
  for (const annotation of annotations) {
    const defect = annotation.attributes?.defect;
    const row = defect?.key && byNumber.get(defect.number);
    if (row) defect.review = reviewOf(row) || undefined;
    if (!row || !defect.review) {
      kept.push(annotation);
      teaches &&= !row;
    } else if (isClosed(row)) {
      (attributes.closed_defects ??= []).push({ label: row.label, box: row.box, defect });
      kept.push(remains(annotation, row, stages, idOf));
      marked += 1;
    } else {
      kept.push(confirm(annotation, row, idOf));
      teaches &&= row.status !== "missing"; // Its box holds an empty hole, which is no example of a bolt.
      marked += 1;
    }
  }
  // A frame can show defects that are listed on another frame. They must not be learnt as background.
  for (const { label, box: [x, y, right, bottom] } of attributes.also_seen ?? []) {
    const bbox = [x, y, right - x, bottom - y];
    kept.push({ image_id: image.id, category_id: idOf(label), bbox, area: bbox[2] * bbox[3], iscrowd: 1 });
  }
  delete attributes.also_seen;
  if (image.status === "checked" && !(marked && teaches)) {
    image.status = "unlabelled";
    attributes.unreviewed = true;
  }
  image.file_name = fullPath(image.file_name);
  if (image.origin?.path) image.origin.path = fullPath(image.origin.path);
  return kept.filter(Boolean);
}

function reviewed({ annotations }) {
  const coco = JSON.parse(annotations);
  const ids = new Map(coco.categories.map(({ name, id }) => [name, id]));
  const byNumber = new Map(rows.map((row) => [row.number, row]));
  const context = { byNumber, stages: coco.info.stages, idOf: (name) => ids.get(name) };
  const byImage = Map.groupBy(coco.annotations, (annotation) => annotation.image_id);
  coco.annotations = coco.images
    .flatMap((image) => reviewedPicture(image, byImage.get(image.id) ?? [], context))
    .map((annotation, index) => ({ ...annotation, id: index + 1 }));
  coco.info.stages.push({ stage: "review", marked: `${rows.filter(reviewOf).length} of ${rows.length}` });
  return coco;
}

// A page on disk may not read a file, but it may run one. Loading it only now keeps the page quick to open.
$("export").onclick = async () => {
  const script = html("script", { src: "export.js" });
  await new Promise((done) => document.head.append(Object.assign(script, { onload: done, onerror: done })));
  script.remove();
  if (window.exportData?.id !== report.id) {
    return alert("export.js is missing from this report’s folder, or is from another report. Restore it, and try again.");
  }
  const href = URL.createObjectURL(new Blob([JSON.stringify(reviewed(exportData))], { type: "application/json" }));
  html("a", { href, download: "review.json" }).click();
};
