// One defect as a card, and the overlays on its pictures.
function shape(box, outline, colour, expected) {
  const [x, y, right, bottom] = box;
  const [tag, place] = outline
    ? ["path", { d: outline, transform: "translate(.5 .5)" }]
    : ["rect", { x, y, width: right - x, height: bottom - y }];
  const dashes = expected ? "expected" : "";
  return svg(
    "g",
    {},
    svg(tag, { ...place, class: `shade ${dashes}` }),
    svg(tag, { ...place, class: dashes, style: `stroke: ${colour}` }),
  );
}

const shapeOf = (row) => shape(row.box, row.outline, colours.get(labelOf(row)), row.change === "not found again");

function figure(src, [left, top, right, bottom], alt, shapes, caption) {
  return html(
    "figure",
    {},
    html("img", { src, alt }),
    svg("svg", { viewBox: `${left} ${top} ${right - left} ${bottom - top}` }, ...shapes),
    caption && html("figcaption", {}, caption),
  );
}

function views(row) {
  const { view, before } = row;
  const { earlier, time } = photos[row.photo];
  const name = `defect ${row.number}`;
  const dated = (word, when) => (when ? `${word}, ${when.slice(0, 10)}` : word);
  const none = (text) => hasBefores && html("p", {}, text);
  const caption = earlier ? dated("Before", time) : hasBefores && "Now";
  const own = view
    ? figure(view.src, view.window, name, row.length === undefined ? [] : [shapeOf(row)], caption)
    : html("p", {}, "No picture");
  if (earlier) return html("div", { class: "views" }, own, none("Not seen this time"));
  const marked = before && [shape(before.box, "", colours.get(labelOf(row)))];
  const past = before && figure(before.src, before.window, `${name} before`, marked, dated("Before", before.time));
  return html("div", { class: "views" }, past || none(row.change === "new" ? "Not listed before" : "No earlier picture"), own);
}

const degrees = (turn) => (turn === null ? "?" : `${turn > 0 ? "+" : ""}${turn.toFixed(1)}°`);

function sizeLines(row) {
  if (row.rotation_deg !== undefined) {
    const turns = row.turns_deg?.length > 1 && `Since each visit: ${row.turns_deg.map(degrees).join(", ")}`;
    return [`Turned ${Math.abs(row.rotation_deg).toFixed(1)}° ${row.rotation_deg < 0 ? "" : "anti"}clockwise`, turns];
  }
  if (row.length === undefined || row.status === "missing") return [];
  const [length, width, area] = [row.length, row.width, row.area].map(measure);
  return [
    row.outline
      ? `${length} ${unit} long, up to ${width} ${unit} wide, ${area}\u00a0${unit}²`
      : `${length} × ${width} ${unit} (box)`,
    row.previous_length !== undefined && `${measure(row.previous_length)} ${unit} long at the last sighting`,
  ];
}

function placeLines(row) {
  const photo = photos[row.photo];
  const { lat, lon } = photo.position ?? {};
  const span = row.frames > 1 && row.first_seconds !== undefined && `${clock(row.first_seconds)} to ${clock(row.last_seconds)}`;
  const when = span || (photo.seconds !== undefined && clock(photo.seconds)) || photo.time?.slice(0, 16).replace("T", " ");
  return [
    row.metres !== undefined && `${row.metres.toFixed(2)} m along`,
    [photo.video ?? photo.id, when].filter(Boolean).join(" · "),
    lat !== undefined && `Camera at ${lat.toFixed(6)}, ${lon.toFixed(6)}`,
  ];
}

function card(row) {
  const lines = (kind, texts) => texts.filter(Boolean).map((text) => html("p", { class: kind }, text));
  const badges = statusesOf(row).map((status) => html("span", { class: "badge", "data-status": status }, status));
  const [size, ...more] = sizeLines(row);
  const notes = [...(row.notes ?? []), labelOf(row) !== row.label && `listed as ${row.label} before the review`]
    .filter(Boolean)
    .map((note) => `${note[0].toUpperCase()}${note.slice(1)}.`);
  const heading = html(
    "h3",
    {},
    html("span", { class: "id" }, `#${row.number}`),
    dot(colours.get(labelOf(row))),
    html("span", { class: "label" }, labelOf(row)),
  );
  return html(
    "article",
    { class: `card ${isClosed(row) ? "closed" : ""}`, "data-number": row.number },
    views(row),
    row.score !== undefined && html("p", { class: "score" }, `score ${row.score.toFixed(2)}`),
    html(
      "div",
      { class: "text" },
      heading,
      badges.length && html("p", { class: "badges" }, ...badges),
      ...lines("size", [size]),
      ...lines("facts", [...more, ...placeLines(row)]),
      ...lines("notes", [notes.join(" ")]),
    ),
  );
}
