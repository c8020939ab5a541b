// The whole photo with its overlays, beside the defect that is being looked at.
const onPhoto = Map.groupBy(rows, (row) => row.photo);
const isKnown = (row) => Boolean(row.change) && row.change !== "new";

function overlay(row, photo) {
  const size = Math.max(photo.width, (photo.height * 4) / 3) / 65;
  const [left, top, , bottom] = row.box;
  const y = top > 1.4 * size ? top - size / 3 : Math.min(bottom + size, photo.height - size / 3);
  const onRight = left > photo.width * 0.8;
  const place = { x: onRight ? row.box[2] : left, y, "font-size": size, "text-anchor": onRight ? "end" : "start" };
  const group = shapeOf(row);
  group.append(svg("text", place, `#${row.number} ${labelOf(row)}`));
  group.classList.toggle("current", row === selected);
  group.onclick = () => openViewer(row);
  return group;
}

function openViewer(row) {
  select(row);
  const photo = photos[row.photo];
  const shapes = onPhoto.get(row.photo).filter((each) => each === row || !isClosed(each)).map((each) => overlay(each, photo));
  $("stage").replaceChildren(
    photo.src ? figure(photo.src, [0, 0, photo.width, photo.height], photo.id, shapes) : html("p", {}, "No picture"),
  );
  $("detail").replaceChildren(card(row));
  for (const button of $("marks").children) {
    button.ariaPressed = Boolean(button.value) && button.value === reviewOf(row);
    button.hidden = button.value === "repaired" && !isKnown(row);
  }
  classes.forEach((label, index) => ($("relabel").children[index].disabled = label === labelOf(row)));
  if (!$("viewer").open) $("viewer").showModal();
}

function move(by) {
  const row = shown[selected ? shown.indexOf(selected) + by : 0] ?? selected;
  if (!row) return;
  if ($("viewer").open) return openViewer(row);
  select(row);
  cardOf(row)?.focus({ preventScroll: true });
  cardOf(row)?.scrollIntoView({ block: "nearest" });
}

function mark(review, label) {
  if (!selected) return move(0); // Nothing is marked before it has been shown.
  if (review === "repaired" && !isKnown(selected)) return;
  selected.mark = { review, label: label ?? (review === "confirmed" ? selected.mark?.label : undefined) };
  saveMarks();
  refresh(selected);
  move(review ? 1 : 0);
}

for (const button of $("marks").children) button.onclick = () => mark(button.value);
classes.forEach((label, index) => {
  const button = html("button", { type: "button" }, index < 9 && html("kbd", {}, `${index + 1}`), ` ${label}`);
  button.onclick = () => mark("confirmed", label);
  $("relabel").append(button);
});
$("previous").onclick = () => move(-1);
$("next").onclick = () => move(1);
$("close").onclick = () => $("viewer").close();
$("overlays").onchange = () => $("viewer").classList.toggle("bare", !$("overlays").checked);
$("viewer").onclick = (event) => event.target === $("viewer") && $("viewer").close();
$("viewer").onclose = () => selected && move(0);
