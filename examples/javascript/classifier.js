// Classify texts with a directory from `llmssl export`, in Node.js or in a browser.

import { Tokenizer } from "@huggingface/tokenizers";
import anyAscii from "any-ascii";
import { InferenceSession, Tensor } from "onnxruntime-web";

/**
 * `readFile` maps the name of an exported file to a promise of its bytes, as a Uint8Array.
 * The result maps a text to `{predicted, probabilities}`; both are null for a blank text.
 */
export async function loadClassifier(readFile) {
  const readJson = async (name) => JSON.parse(new TextDecoder().decode(await readFile(name)));
  const manifest = await readJson("manifest.json");
  const tokenizer = new Tokenizer(await readJson("tokenizer.json"), {});
  const session = await InferenceSession.create(await readFile("model.onnx"));

  return async (text) => {
    if (!text.trim()) return { predicted: null, probabilities: null };
    const ids = BigInt64Array.from(encodeText(text, tokenizer, manifest), BigInt);
    const outputs = await session.run({ input_ids: new Tensor("int64", ids, [1, ids.length]) });
    const probabilities = [...outputs.probabilities.data];
    return { predicted: decodeLabels(probabilities, manifest), probabilities };
  };
}

/** Return the ids that the model was trained to read. The graph clips them to its length. */
function encodeText(text, tokenizer, { unknown_id: unknownId, max_characters: maxCharacters }) {
  const collapseWhitespace = (value) => value.replace(/\p{White_Space}+/gu, " ").trim();
  // Spell in ASCII what the vocabulary lacks. The name of an emoji has the form :heart_eyes:.
  const transliterate = (character) =>
    (tokenizer.encode(`${character} a${character}`).ids.includes(unknownId) &&
      anyAscii(character).replace(/[:_]/g, " ")) ||
    character;

  const characters = [...collapseWhitespace(text)];
  if (characters.length > maxCharacters) {
    const third = Math.floor(maxCharacters / 3);
    characters.splice(2 * third, characters.length - 3 * third, " ");
  }
  const readable = collapseWhitespace(characters.join("").replace(/\P{ASCII}/gu, transliterate));
  return tokenizer.encode(readable).ids.filter((id) => id !== unknownId);
}

function decodeLabels(probabilities, manifest) {
  const likeliest = manifest.labels[probabilities.indexOf(Math.max(...probabilities))];
  if (!manifest.multi_label) return likeliest;
  const labels = manifest.labels.filter((_, i) => probabilities[i] > manifest.thresholds[i]);
  return labels.length === 0 && manifest.requires_label ? [likeliest] : labels;
}
