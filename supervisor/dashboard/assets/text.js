// Makes other people's text safe to read. It is never parsed as markup; this is about what it could hide.

const ESCAPE_SEQUENCE =
  /(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]|\x1b[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)|\x1b[ -/]*[0-~]/g;
const CONTROL = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069]/g;

/** Without terminal control sequences and bidi overrides. @param {string} text */
export function clean(text) {
  return text
    .replace(ESCAPE_SEQUENCE, "")
    .replace(/\r+\n?/g, "\n")
    .replace(CONTROL, "");
}

/** Spells out invisible characters, where each byte matters. @param {string} text */
export function spellOut(text) {
  return text.replace(
    /(?!\n)[\p{Cc}\p{Cf}\u00a0]/gu,
    (found) => `\\u{${found.codePointAt(0)?.toString(16)}}`,
  );
}

/** @param {Base64} text */
export function fromBase64(text) {
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let at = 0; at < binary.length; at++) bytes[at] = binary.charCodeAt(at);
  return bytes;
}

/** @param {Uint8Array} bytes */
export const decode = (bytes) => new TextDecoder("utf-8", { ignoreBOM: true }).decode(bytes);

/** The start of the UTF-8 character that holds position `at`. @param {Uint8Array} bytes @param {number} at */
export function characterStart(bytes, at) {
  let start = at;
  while (start > 0 && at - start < 3 && (bytes[start] & 0xc0) === 0x80) start--;
  return start;
}
