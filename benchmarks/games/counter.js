// counter.py's game, for `exec:`.
const { writeSync } = require("node:fs");

let count = 0;
const reply = (message) => writeSync(1, JSON.stringify(message) + "\n");

require("node:readline").createInterface({ input: process.stdin }).on("line", (line) => {
  const request = JSON.parse(line);
  if (request.do === "hello") reply({ buttons: ["more", "less"] });
  if (request.do === "reset") reply({ digest: (count = 0) });
  for (const pad of request.pads ?? []) reply({ digest: (count += (pad & 1) - (pad >> 1)) });
});
