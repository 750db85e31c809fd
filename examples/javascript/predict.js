// Usage: node predict.js DIRECTORY < texts.txt
// Prints a line of JSON for each line of the input.

import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { loadClassifier } from "./classifier.js";

const [directory] = process.argv.slice(2);
if (!directory) {
  console.error("Usage: node predict.js DIRECTORY < texts.txt");
  process.exit(2);
}
const classify = await loadClassifier((name) => readFile(join(directory, name)));
for await (const text of createInterface({ input: process.stdin })) {
  console.log(JSON.stringify(await classify(text)));
}
