// Lanes on one time axis. Times are nanoseconds from the first record.

// A lane of steps, each [start, end, value], whose top stands for `peak`.
function lane(steps, peak, end, describe) {
  const svg = (tag) => document.createElementNS("http://www.w3.org/2000/svg", tag);
  const [picture, path] = [svg("svg"), svg("path")];
  const x = (time) => ((1000 * time) / end).toFixed(2);
  const y = (value) => (100 - (92 * value) / (peak || 1)).toFixed(1);
  const outline = steps.map(([from, to, value], index) => {
    const lift = steps[index - 1]?.[1] === from ? "" : `M${x(from)} 104`;
    const drop = steps[index + 1]?.[0] === to ? "" : "V104";
    return `${lift}V${y(value)}H${x(to)}${drop}`;
  });
  path.setAttribute("d", outline.join(""));
  picture.setAttribute("viewBox", "0 0 1000 100");
  picture.setAttribute("preserveAspectRatio", "none");
  picture.append(path);
  const made = element("div", "lane", picture);
  explain(made, (event) => {
    const box = made.getBoundingClientRect();
    const time = ((event.clientX - box.left) / box.width) * end;
    const step = steps.find(([from, to]) => from <= time && time < to);
    return event.target.lines ?? (step && [describe(step[2]), `${duration(step[0])} to ${duration(step[1])}`]);
  });
  return made;
}

// Spans that were too many to keep apart arrive merged, and are drawn as faint as they are sparse.
function span(className, what, end, { start, end: stop, ns, count: merged }) {
  const made = element("div", className);
  made.style.left = `min(${(100 * start) / end}%, 100% - 2px)`;
  made.style.width = `${(100 * (stop - start)) / end}%`;
  made.style.opacity = merged > 1 ? Math.max(0.35, ns / (stop - start)) : 1;
  made.lines = [`${what} for ${duration(ns)}${merged > 1 ? ` in ${count(merged)} spans` : ""}`, `from ${duration(start)}`];
  return made;
}

function drawAxis(end) {
  const power = 10 ** Math.floor(Math.log10(end / 10));
  const step = power * [1, 2, 5, 10].find((times) => end / (power * times) <= 10);
  for (let time = 0; time < end * 0.97; time += step) {
    const tick = element("span", "", time ? duration(time) : "0");
    tick.style.left = `${(100 * time) / end}%`;
    byId("axis").append(tick);
  }
}

function drawTimeline({ duration_ns: end, bucket_ns: bucket, cpus, lost, uncore }) {
  const steps = (counts) => counts.map((value, index) => [index * bucket, (index + 1) * bucket, value]);
  const highest = (values) => values.reduce((a, b) => Math.max(a, b), 0);

  const busiest = highest(cpus.flatMap((cpu) => cpu.samples));
  byId("cpus").classList.toggle("crowded", cpus.length > 16);
  for (const { cpu, samples, offline, gaps } of cpus) {
    const name = cpu === null ? "any CPU" : `CPU ${cpu}`;
    const made = lane(steps(samples), busiest, end, (value) => `${name}: ${count(value)} samples`);
    for (const each of offline) made.append(span("offline", `${name} offline`, end, each));
    for (const each of gaps) made.append(span("gap", `${name} not watched`, end, each));
    byId("cpus").append(element("span", "", name), made);
  }
  if (lost.length) {
    const made = lane(steps(lost), highest(lost), end, (value) => `${count(value)} samples lost`);
    made.classList.add("losses");
    byId("cpus").append(element("span", "", "lost"), made);
  }

  // The domains of one counter share a scale, so that they can be compared.
  const peak = (series) => highest(series.rates.map(([, , rate]) => rate));
  for (const series of uncore) {
    const { name, domain, unit, rates } = series;
    const scale = highest(uncore.filter((other) => other.name === name).map(peak));
    byId("uncore").append(
      element("span", "", name, element("small", "", `${domain}, peak ${figure(peak(series))} ${unit}`)),
      lane(rates, scale, end, (rate) => `${domain}: ${figure(rate)} ${unit}`),
    );
  }
  drawAxis(end);
}
