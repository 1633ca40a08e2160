// Fills the page from its data.

const data = JSON.parse(byId("data").textContent);

document.title = `pmu report ${data.title}`;
byId("title").textContent = data.title;
for (const [name, value] of data.facts) {
  byId("facts").append(element("div", "", element("dt", "", name), element("dd", "", value)));
}
for (const caveat of data.caveats) byId("caveats").append(element("li", "", caveat));
if (!data.caveats.length) byId("caveats").append(element("li", "whole", "No losses, gaps or throttling were recorded."));
if (data.unnamed.length) {
  const reasons = data.unnamed.map((reason) => element("div", "", reason));
  byId("caveats").append(element("li", "", element("details", "", element("summary", "", "Some names are missing"), ...reasons)));
}

function showEvent() {
  const event = data.events[byId("event").selectedIndex];
  loadFlame(event);
  byId("functions").replaceChildren(table(event.functions));
}

byId("flame-card").hidden = byId("functions-card").hidden = !data.events.length;
if (data.events.length) {
  byId("event").append(...data.events.map(({ name }) => new Option(name)));
  byId("event").addEventListener("change", showEvent);
  byId("functions").addEventListener("click", ({ target }) => {
    const row = target.closest("tbody tr");
    if (!row) return;
    byId("search").value = row.querySelector(".left").textContent;
    drawFlame();
    byId("flame-card").scrollIntoView({ behavior: "smooth" });
  });
  wireFlame();
  showEvent();
}

byId("timeline-card").hidden = !data.timeline;
if (data.timeline) drawTimeline(data.timeline);

byId("memory").hidden = !data.memory;
if (data.memory) {
  byId("memory-summary").textContent = data.memory.summary;
  for (const [title, rows] of data.memory.tables) {
    byId("memory").append(element("h3", "", title), element("div", "scroll", table(rows)));
  }
}
