// Search by words. Each item comes with the stems that `ace skills search` gives its text.

const UNSPACED = "\\u0e00-\\u0eff\\u3040-\\u30ff\\u3400-\\u9fff\\uac00-\\ud7af";
const WORD = new RegExp(`[${UNSPACED}]|(?:(?![${UNSPACED}])[\\p{L}\\p{N}])+`, "gu");
const LONGEST_ENDING = 8;

function wordsIn(query) {
  const plain = query.normalize("NFKD").replace(/[\u0300-\u036f]/g, "").normalize("NFC");
  const parted = `${plain} ${plain.replace(/(\p{Ll})(\p{Lu})/gu, "$1 $2")}`;
  return [...new Set(parted.toLowerCase().replaceAll("ß", "ss").replaceAll("ς", "σ").match(WORD))];
}

// A stem is the start of its word, but for a last letter that stemming may change: "policy" gives "polici".
function likeness(word, stem) {
  if (word === stem) return 1;
  const root = stem.replace(/(?<=..)[eil]$/, "");
  const isStem = root.length > 1 && word.startsWith(root) && word.length - root.length <= Math.min(LONGEST_ENDING, 2 * root.length);
  if (isStem && !/\d/.test(word)) return root.length / word.length;
  return word.length > 2 && stem.startsWith(word) ? 0.5 : 0;
}

let holdersOf;

function indexTerms() {
  holdersOf = new Map();
  for (const item of [...data.skills, ...data.runs]) {
    for (const stem of item.terms?.split(" ") ?? []) {
      if (!holdersOf.has(stem)) holdersOf.set(stem, []);
      holdersOf.get(stem).push(item);
    }
  }
}

// Those of `items` that have the query in their id, or else any of its words. Rare words count most.
function search(items, query) {
  if (!query) return items;
  const named = /\d/.test(query) ? items.filter((item) => item.id.includes(query) || item.place === query) : [];
  if (named.length && !/^\d+$/.test(query)) return named;
  if (!holdersOf) indexTerms();
  const scores = new Map(named.map((item) => [item, 0]));
  for (const word of wordsIn(query)) {
    for (const [stem, holders] of holdersOf) {
      const score = likeness(word, stem) * Math.log(2 + items.length / holders.length);
      for (const item of score ? holders : []) scores.set(item, (scores.get(item) ?? 0) + score);
    }
  }
  return items.filter((item) => scores.has(item)).sort((a, b) => scores.get(b) - scores.get(a));
}
