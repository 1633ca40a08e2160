// Parses and serialises, in interpreted and compiled code and in the engine's own.
function parse(text) {
  return text.match(/\w+/g).map((word) => JSON.parse(JSON.stringify({ word })));
}

while (process.cpuUsage().user < 1e6) {
  parse("a few words ".repeat(1000)).sort((a, b) => a.word.localeCompare(b.word));
}
