// The flame graph: callers above, callees below, widths in proportion to the event's count.

const ROW = 21;
const NEUTRAL = "hsl(220 12% 80%)";
const KINDS = { process: [220, 14, 80], user: [24, 88, 70], kernel: [172, 42, 66] };
const RAMP = ["#5b9cf0", "#b7d3f5", "#f6eed6", "#f9b572", "#ee6352"];

const flame = { event: null, nodes: [], focus: null, drawn: new WeakMap() };

// Nodes arrive parents first, so a node starts where its previous sibling ended.
function loadFlame(event) {
  const path = [];
  flame.event = event;
  flame.nodes = event.flame.nodes.map(([depth, label, samples, period, ratios]) => {
    const parent = path[depth - 1];
    const start = parent?.next ?? 0;
    if (parent) parent.next += period;
    return (path[depth] = { ...event.flame.labels[label], depth, samples, period, ratios, parent, start, next: start });
  });
  flame.focus = flame.nodes[0];
  const ratios = event.ratios.map(({ title }, index) => new Option(title, index));
  byId("colour").replaceChildren(new Option("kind of code", ""), ...ratios);
  byId("colour").selectedIndex = ratios.length ? 1 : 0;
  const { omitted } = event.flame;
  byId("flame-note").textContent = omitted ? `The ${count(omitted)} narrowest frames are counted in their callers.` : "";
  byId("flame-note").hidden = !omitted;
  drawFlame();
}

function swatch(className, background) {
  const made = element("i", className);
  made.style.background = background;
  return made;
}

function colourByKind() {
  const shade = ([hue, saturation, light], shift) => `hsl(${hue + shift * 18} ${saturation}% ${light + shift * 6}%)`;
  const shift = (name) => ([...name].reduce((sum, c) => (sum * 31 + c.codePointAt(0)) % 997, 0) / 997) * 1.4 - 0.4;
  return {
    legend: ["user", "kernel"].map((kind) => element("span", "key", swatch("", shade(KINDS[kind], 0)), kind)),
    of: (node) => (node.kind === "process" ? NEUTRAL : shade(KINDS[node.kind], shift(node.name))),
  };
}

// The scale comes from the wide frames, so that a stray sample cannot flatten it. Red is worse.
function colourByRatio(index) {
  const known = flame.nodes.filter((node) => node.ratios[index] !== null);
  const wide = known.filter((node) => node.samples >= 10 && node.period >= flame.nodes[0].period / 200);
  const values = (wide.length ? wide : known).map((node) => node.ratios[index]);
  if (!values.length) return { legend: ["never counted"], of: () => NEUTRAL };
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const ramp = flame.event.ratios[index].higher_is_better ? RAMP.toReversed() : RAMP;
  return {
    legend: [element("span", "key", figure(low), swatch("ramp", `linear-gradient(to right, ${ramp})`), figure(high))],
    of({ ratios: { [index]: value } }) {
      if (value === null) return NEUTRAL;
      const place = 4 * (high > low ? Math.min(1, Math.max(0, (value - low) / (high - low))) : 0.5);
      const step = Math.min(3, Math.floor(place));
      return `color-mix(in srgb, ${ramp[step]}, ${ramp[step + 1]} ${Math.round(100 * (place - step))}%)`;
    },
  };
}

// Marks the matches and returns their count of the event, in which nested ones count once.
function searchFlame(text) {
  let matched = 0;
  for (const node of flame.nodes) {
    node.match = text !== "" && node.depth > 0 && node.name.toLowerCase().includes(text);
    node.covered = node.match || node.parent?.covered;
    if (node.match && !node.parent.covered) matched += node.period;
  }
  return matched;
}

function drawFlame() {
  const { focus, nodes } = flame;
  const choice = byId("colour").value;
  const colour = choice === "" ? colourByKind() : colourByRatio(Number(choice));
  const text = byId("search").value.trim().toLowerCase();
  const matched = searchFlame(text);
  const above = new Set();
  for (let node = focus.parent; node; node = node.parent) above.add(node);

  const frames = document.createDocumentFragment();
  let deepest = 0;
  for (const node of nodes) {
    node.inside = node === focus || node.parent?.inside;
    const whole = node === focus || above.has(node);
    const width = whole ? 1 : node.period / focus.period;
    if (!whole && !(node.inside && width >= 0.001)) continue;
    const frame = element("div", "frame", width > 0.02 ? node.name : "");
    frame.classList.toggle("above", above.has(node));
    frame.classList.toggle("match", node.match);
    frame.classList.toggle("inlined", node.inlined);
    Object.assign(frame.style, {
      top: `${node.depth * ROW}px`,
      left: `${whole ? 0 : (100 * (node.start - focus.start)) / focus.period}%`,
      width: `${100 * width}%`,
      background: colour.of(node),
    });
    flame.drawn.set(frame, node);
    frames.append(frame);
    deepest = Math.max(deepest, node.depth);
  }
  byId("flame").replaceChildren(frames);
  byId("flame").style.height = `${(deepest + 1) * ROW}px`;
  byId("flame").classList.toggle("searching", text !== "");
  byId("legend").replaceChildren(...colour.legend);
  byId("matched").textContent = text && `${percent(matched / (nodes[0].period || 1))} matched`;
  byId("reset").disabled = focus === nodes[0];
}

function zoomFlame(node) {
  if (!node) return;
  flame.focus = node;
  drawFlame();
}

function describeFrame({ target }) {
  const node = flame.drawn.get(target);
  if (!node) return null;
  const ratio = ({ title }, index) => `${title}: ${node.ratios[index] === null ? "not counted" : figure(node.ratios[index])}`;
  return [
    node.name,
    node.library,
    `${percent(node.period / (flame.nodes[0].period || 1))} of ${flame.event.name}, ${count(node.samples)} samples`,
    ...flame.event.ratios.map(ratio),
  ];
}

function wireFlame() {
  explain(byId("flame"), describeFrame);
  byId("flame").addEventListener("click", ({ target }) => zoomFlame(flame.drawn.get(target)));
  byId("reset").addEventListener("click", () => zoomFlame(flame.nodes[0]));
  byId("colour").addEventListener("change", drawFlame);
  byId("search").addEventListener("input", drawFlame);
  document.addEventListener("keydown", (event) => {
    if (event.target === byId("search")) return;
    if (event.key === "Escape") zoomFlame(flame.nodes[0]);
    if (event.key === "/") {
      event.preventDefault();
      byId("search").focus();
    }
  });
}
