// Lists the encodings in which a table's bytes are valid, each with the same cell decoded in it.

const WINDOW_BYTES = 1 << 20;
const MAX_COMPARED_CELLS = 2000;
const SAMPLE_LENGTH = 40;
const LINE_FEED = 0x0a;
// These are below 0x30, or are ";", so none is a trail byte in a multi-byte encoding and the cells align in all.
const CELL_BOUNDARY = /[,;\t"\r\n]+/;
const NON_ASCII = /\P{ASCII}/gu;
// A decoder maps the bytes that its code page leaves undefined to these.
const UNDEFINED_CHARACTER = /[\0\x80-\x9f]/;

// The code page in which spreadsheets save CSV, by language or else by script. Others use windows-1252.
const REGIONAL_ENCODINGS = {
  "windows-1250": ["bs", "cs", "hr", "hu", "pl", "ro", "sk", "sl", "sq"],
  "windows-1254": ["az", "tr"],
  "windows-1257": ["et", "lt", "lv"],
  "windows-1258": ["vi"],
  "windows-1251": ["Cyrl"],
  "windows-1253": ["Grek"],
  "windows-1255": ["Hebr"],
  "windows-1256": ["Arab"],
  "windows-874": ["Thai"],
  gb18030: ["Hans"],
  big5: ["Hant"],
  shift_jis: ["Jpan"],
  "euc-kr": ["Kore"],
};

/**
 * Returns `{ encoding, sample }` for each of `encodings` that yields a distinct text, those of `languages` first.
 * The list is empty if `bytes` are UTF-8 or have a byte order mark.
 */
export function listEncodingCandidates(bytes, encodings, languages) {
  const hasUtf16Mark = (bytes[0] === 0xff && bytes[1] === 0xfe) || (bytes[0] === 0xfe && bytes[1] === 0xff);
  const hasUtf8Mark = bytes[0] === 0xef && bytes[1] === 0xbb && bytes[2] === 0xbf;
  const isUtf16 = bytes.includes(0);
  if (hasUtf16Mark || hasUtf8Mark || (!isUtf16 && decodeStrictly(bytes, "utf-8", false) !== null)) return [];

  const firstNonAscii = bytes.findIndex((byte) => byte > 0x7f);
  const start = isUtf16 ? 0 : bytes.lastIndexOf(LINE_FEED, firstNonAscii) + 1;
  const sampleBytes = bytes.subarray(start, start + WINDOW_BYTES);
  const encodingByText = new Map();
  for (const encoding of new Set([...languages.map(getRegionalEncoding), ...encodings])) {
    if (!encodings.includes(encoding) || encoding === "utf-8" || encoding.startsWith("utf-16") !== isUtf16) continue;
    const text = decodeStrictly(sampleBytes, encoding, start + WINDOW_BYTES < bytes.length);
    if (text && !UNDEFINED_CHARACTER.test(text) && !encodingByText.has(text)) encodingByText.set(text, encoding);
  }
  const cellLists = [...encodingByText.keys()].map((text) => listSampleCells(text, isUtf16));
  const cellIndex = findMostDistinctCell(cellLists);
  return [...encodingByText.values()].map((encoding, index) => ({
    encoding,
    sample: cellLists[index][cellIndex] ?? "",
  }));
}

function decodeStrictly(bytes, encoding, isTruncated) {
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes, { stream: isTruncated });
  } catch {
    return null;
  }
}

function getRegionalEncoding(tag) {
  try {
    const { language, script } = new Intl.Locale(tag.trim().replaceAll("_", "-")).maximize();
    const findEncoding = (key) =>
      Object.keys(REGIONAL_ENCODINGS).find((name) => REGIONAL_ENCODINGS[name].includes(key));
    return findEncoding(language) ?? findEncoding(script) ?? "windows-1252";
  } catch {
    return null; // `locale` is empty or is not a language tag
  }
}

/** Returns an excerpt of each cell that has a non-ASCII character, starting shortly before the first. */
function listSampleCells(text, includesAscii) {
  const cells = text.split(CELL_BOUNDARY).filter((cell) => includesAscii || cell.search(NON_ASCII) >= 0);
  return cells.slice(0, MAX_COMPARED_CELLS).map((cell) => {
    const start = cell.length > SAMPLE_LENGTH ? Math.max(cell.search(NON_ASCII) - SAMPLE_LENGTH / 4, 0) : 0;
    return cell.slice(start, start + SAMPLE_LENGTH).toWellFormed();
  });
}

/** Returns the index of the cell that differs between the most encodings, and then has the most non-ASCII text. */
function findMostDistinctCell(cellLists) {
  const scores = (cellLists[0] ?? []).map((cell, index) => {
    const distinctCount = new Set(cellLists.map((cells) => cells[index])).size;
    return distinctCount * (SAMPLE_LENGTH + 1) + (cell.match(NON_ASCII)?.length ?? 0);
  });
  return scores.indexOf(Math.max(...scores));
}
