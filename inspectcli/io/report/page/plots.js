// Where and when the defects are: a plan of the camera's positions, and a timeline.
const METRES_A_DEGREE = 111_320;

function span(values) {
  return values.reduce(([low, high], value) => [Math.min(low, value), Math.max(high, value)], [Infinity, -Infinity]);
}

function roundStep(rough) {
  const power = 10 ** Math.floor(Math.log10(rough));
  return [1, 2, 5, 10].map((factor) => factor * power).find((step) => step >= rough);
}

// Points are one path, each a line of no length with round ends. Of a crowd, one in each small cell is drawn.
function points(places) {
  const cell = places.length > 200 ? 4 : 0.5;
  const distinct = new Map(places.map(([x, y]) => [Math.round(x / cell) * 4096 + Math.round(y / cell), [x, y]]));
  return [...distinct.values()].map(([x, y]) => `M${x.toFixed(1)} ${y.toFixed(1)}h0`).join("");
}

function plot(title, hint, width, height, backdrop, placeOf) {
  const layer = svg("g", { class: "points" });
  const drawing = svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": title }, ...backdrop, layer);
  const legend = html("p", { class: "hint legend" });
  const panel = html("div", { class: "panel plot" }, html("h2", {}, title), drawing, legend);
  let placed = [];
  layer.onclick = (event) => {
    const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(drawing.getScreenCTM().inverse());
    const distance = ({ at }) => Math.hypot(at[0] - x, at[1] - y);
    openViewer(placed.reduce((best, each) => (distance(each) < distance(best) ? each : best)).row);
  };
  function draw(shown) {
    const open = shown.filter((row) => !isClosed(row));
    placed = open.map((row) => ({ row, at: placeOf(row) })).filter(({ at }) => at);
    const groups = [...Map.groupBy(placed, ({ row }) => labelOf(row))];
    const size = placed.length > 500 ? 5 : 9;
    layer.replaceChildren(
      ...groups.flatMap(([label, own]) => {
        const d = points(own.map(({ at }) => at));
        return [
          svg("path", { d, stroke: "#17212b", "stroke-width": size + 1.5 }),
          svg("path", { d, stroke: colours.get(label), "stroke-width": size }),
        ];
      }),
    );
    const absent = open.length - placed.length;
    legend.replaceChildren(
      ...groups.map(([label]) => html("span", {}, dot(colours.get(label)), label)),
      html("span", {}, hint + (absent ? ` ${number(absent)} of the defects cannot be placed here.` : "")),
    );
  }
  return { panel, draw };
}

function plan(width) {
  const all = [...report.positions, ...photos.filter((p) => p.position).map((p) => [p.position.lat, p.position.lon])];
  const [lat0, lon0] = all[0];
  const metres = (lat, lon) => [
    (((lon - lon0 + 540) % 360) - 180) * METRES_A_DEGREE * Math.cos((lat0 * Math.PI) / 180),
    (lat0 - lat) * METRES_A_DEGREE,
  ];
  const [[west, east], [north, south]] = [0, 1].map((axis) => span(all.map((each) => metres(...each)[axis])));
  const height = Math.round(Math.min(300, Math.max(170, (width * (south - north)) / Math.max(east - west, 1))));
  const scale = Math.min((width - 90) / Math.max(east - west, 5), (height - 50) / Math.max(south - north, 5));
  const at = (lat, lon) => {
    const [x, y] = metres(lat, lon);
    return [width / 2 + (x - (west + east) / 2) * scale, height / 2 - 8 + (y - (north + south) / 2) * scale];
  };
  const bar = roundStep(50 / scale);
  const backdrop = [
    svg("path", { class: "covered", d: points(report.positions.map((each) => at(...each))) }),
    svg("path", { class: "axis", d: `M1 ${height - 10}v5h${bar * scale}v-5M${width - 10} 44v-26m-4 7l4 -7l4 7` }),
    svg("text", { x: bar * scale + 7, y: height - 4 }, bar >= 1000 ? `${bar / 1000} km` : `${bar} m`),
    svg("text", { x: width - 10, y: 12, "text-anchor": "middle" }, "N"),
  ];
  // Defects on one photo share a position, so their classes are fanned out round it.
  const placeOf = (row) => {
    const position = photos[row.photo].position;
    if (!position) return undefined;
    const [x, y] = at(position.lat, position.lon);
    const angle = classes.indexOf(labelOf(row)) * 2.4 + 1.57;
    return classes.length > 1 ? [x + 3 * Math.cos(angle), y + 3 * Math.sin(angle)] : [x, y];
  };
  const hint = "Points are the camera’s positions, not the defects’. Grey ones are other pictures.";
  return plot("Positions", hint, width, height, backdrop, placeOf);
}

const stamp = (seconds) => new Date(seconds * 1000).toISOString();
const CLOCK_STEPS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 43200, 86400];
const clockStep = (rough) => CLOCK_STEPS.find((step) => step >= rough) ?? 86400 * roundStep(rough / 86400);
const AXES = [
  { title: "Along the run", of: (row) => row.metres, step: roundStep, text: (m) => `${number(m)} m`, from: [0] },
  {
    title: "Timeline",
    of: (row) => photos[row.photo].seconds ?? row.first_seconds,
    step: clockStep,
    text: (seconds) => clock(seconds, 0),
    from: report.videos.flatMap(([, seconds]) => seconds),
  },
  {
    title: "Timeline",
    // The camera's own clock is shown, whatever zone the reader is in.
    of: (row) => Date.parse(`${photos[row.photo].time?.slice(0, 19)}Z`) / 1000 || undefined,
    step: clockStep,
    text: (seconds, step) => stamp(seconds).slice(...(step >= 86400 ? [0, 10] : step >= 21600 ? [5, 16] : [11, step < 60 ? 19 : 16])).replace("T", " "),
    from: [],
  },
];

function timeline(width, axis) {
  const valueOf = (row) => (photos[row.photo].earlier ? undefined : axis.of(row));
  const laneOf = report.videos.length > 1 ? (row) => photos[row.photo].video ?? "" : (row) => row.label;
  const dated = rows.filter((row) => valueOf(row) !== undefined);
  const lanes = [...new Set(dated.map(laneOf))];
  let [first, last] = span([...axis.from, ...dated.map(valueOf)]);
  const step = axis.step((last - first || 1) / Math.floor(width / 130));
  [first, last] = [Math.floor(first / step) * step, Math.max(Math.ceil(last / step) * step, first + step)];
  const left = 40 + 6.5 * Math.min(20, span(lanes.map((lane) => lane.length))[1]);
  const x = (value) => left + ((value - first) / (last - first)) * (width - left - 34);
  const y = (lane) => 16 + 26 * lanes.indexOf(lane);
  const height = 26 * lanes.length + 26;
  const backdrop = lanes.flatMap((lane) => [
    svg("path", { class: "rule", d: `M${x(first)} ${y(lane)}H${x(last)}` }),
    svg("text", { x: 0, y: y(lane) + 4 }, lane.length > 20 ? `…${lane.slice(-19)}` : lane),
  ]);
  for (let tick = first; tick <= last + step / 1000; tick += step) {
    backdrop.push(
      svg("path", { class: "rule", d: `M${x(tick)} 4V${height - 20}` }),
      svg("text", { x: x(tick), y: height - 6, "text-anchor": "middle" }, axis.text(tick, step)),
    );
  }
  const placeOf = (row) => (valueOf(row) === undefined ? undefined : [x(valueOf(row)), y(laneOf(row))]);
  return plot(axis.title, "", width, height, backdrop, placeOf);
}

function makePlots() {
  const today = rows.filter((row) => !photos[row.photo].earlier);
  const axis = AXES.find((each) => today.some((row) => each.of(row) !== undefined));
  const placed = photos.some((photo) => photo.position);
  const width = Math.max(420, Math.min(1000, $("plots").clientWidth - 34));
  // A video's frames share one position at most, and a flight's times say less than its positions.
  const made = [placed && plan(width), axis && (!placed || axis !== AXES[2]) && timeline(width, axis)].filter(Boolean);
  $("plots").replaceChildren(...made.map(({ panel }) => panel));
  return made;
}
