// Text reaches the page only as text nodes and attributes' values, never as markup.

const MOST_BITS = 20; // The darkest shade.
const PAUSE_MS = 200;
const HEADINGS = { forward: "By the words before", backward: "By the words after", both: "By both" };
// A shape for each colour, for readers who cannot tell the colours apart.
const MARKERS = [
  ["#0072b2", "M-3.5 0a3.5 3.5 0 1 0 7 0a3.5 3.5 0 1 0-7 0"],
  ["#d55e00", "M-3-3h6v6h-6z"],
  ["#009e73", "M0-4.2 4 3H-4z"],
  ["#cc79a7", "M0-4.4 4.4 0 0 4.4-4.4 0z"],
  ["#6a3d9a", "M0 4.2 4-3H-4z"],
];

const $ = (id) => document.getElementById(id);
const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}
const html = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS($("map").namespaceURI, tag), attributes, children);

function shaded(node, share) {
  node.style.setProperty("--share", Math.min(1, Math.max(0, share)));
  return node;
}
const bits = (direction, value, label = value.toFixed(1)) =>
  shaded(html("span", { class: `bits ${direction}` }, label), value / MOST_BITS);
const bar = (label, figure, share) =>
  shaded(html("li", { class: "bar" }, label, html("span", { class: "figure" }, figure)), share);
const excerpt = ([before, word, after]) =>
  html("span", { class: "excerpt", dir: "auto" }, `${before} `, html("mark", {}, word), ` ${after}`);

async function ask(question, body) {
  const reply = await fetch(question, { method: "POST", body: JSON.stringify(body) }).catch(() => {
    throw new Error("The server does not answer. Start `elmo-tf explore` again, and reload.");
  });
  if (!reply.ok) throw new Error(await reply.text());
  return reply.json();
}

// Asks one question at a time and shows only the newest one's answer. Null withdraws a question.
function asker(question, show, fail = () => {}) {
  let newest, isWaiting;
  return async (body) => {
    newest = body;
    while (newest && !isWaiting) {
      const asked = newest;
      isWaiting = true;
      const answer = await ask(question, asked).catch((error) => error);
      isWaiting = false;
      if (asked !== newest) continue;
      newest = null;
      if (answer instanceof Error) {
        $("error").textContent = answer.message;
        fail();
      } else show(answer, asked);
    }
  };
}

// The sentences

let shown = { text: "", sentences: [] };
let chosen = null; // {sentence, position, word}

const askSentences = asker("sentences", showSentences, () => showSentences([], { text: "" }));

function read() {
  const text = $("text").value;
  const size = [...text].length;
  const isTooLong = size > about.max_characters;
  $("limit").textContent = `${size.toLocaleString("en")} of ${count(about.max_characters, "character")}`;
  $("error").textContent = isTooLong ? "That is more than the limit. Shorten the text." : "";
  askSentences({ text: isTooLong ? "" : text });
}

function showSentences(sentences, { text }) {
  const hadFocus = $("sentences").contains(document.activeElement);
  shown = { text, sentences };
  const rows = sentences.map((tokens, sentence) => {
    const buttons = tokens.map((token, position) => tokenButton(token, sentence, position));
    const label = `Sentence ${sentence + 1}`;
    return html("div", { class: "sentence", dir: "auto", role: "group", "aria-label": label }, ...buttons);
  });
  $("sentences").replaceChildren(...rows);
  choose(wordToStudy());
  if (hadFocus) $("sentences").querySelector("[aria-pressed=true]")?.focus();
}

function tokenButton(token, sentence, position) {
  const word = html("span", { class: token.unknown ? "word unknown" : "word" }, token.word);
  const button = html("button", { class: "token", type: "button" }, word);
  if ("forward" in token) {
    button.append(bits("forward", token.forward), bits("backward", token.backward));
    const figures = `${token.forward.toFixed(1)} bits forward, ${token.backward.toFixed(1)} backward`;
    button.ariaLabel = `${token.word}: ${figures}${token.unknown ? ", outside the vocabulary" : ""}`;
  }
  button.onclick = () => {
    $("error").textContent = "";
    choose({ sentence, position, word: token.word.toLowerCase() });
  };
  return button;
}

const places = () =>
  shown.sentences.flatMap((tokens, sentence) =>
    tokens.map(({ word }, position) => ({ sentence, position, word: word.toLowerCase() })));

// The chosen word while an edit keeps it. Otherwise the longest that repeats, or the longest.
function wordToStudy() {
  const all = places();
  const uses = Map.groupBy(all, (place) => place.word);
  const away = (place) => 1e4 * Math.abs(place.sentence - chosen.sentence) + Math.abs(place.position - chosen.position);
  const merit = (place) => place.word.length * (uses.get(place.word).length > 1 ? 3 : 1);
  return uses.get(chosen?.word)?.sort((a, b) => away(a) - away(b))[0] ?? all.sort((a, b) => merit(b) - merit(a))[0];
}

function choose(place) {
  chosen = place;
  for (const { sentence, position, word } of places()) {
    const button = $("sentences").children[sentence].children[position];
    button.ariaPressed = sentence === place.sentence && position === place.position;
    button.classList.toggle("same", word === place.word);
  }
  if (!place) $("study").hidden = true;
  askWord(place && { text: shown.text, sentence: place.sentence, position: place.position });
  lookUp();
}

// The chosen word

const askWord = asker("word", showWord, () => ($("study").hidden = true));

function showWord({ excerpt: context, substitutes, uses }) {
  $("study").hidden = false;
  $("chosen").replaceChildren(excerpt(context));
  const columns = Object.entries(substitutes).map(([direction, words]) => {
    const rows = words.map(([word, chance]) => {
      const percent = chance < 0.001 ? "<0.1%" : `${(100 * chance).toFixed(1)}%`;
      return bar(html("span", { class: "word" }, word), percent, chance / words[0][1]);
    });
    return html("div", { class: direction }, html("h3", {}, HEADINGS[direction]), html("ol", {}, ...rows));
  });
  $("substitutes").replaceChildren(...columns);

  const rows = uses.map((use) => {
    const layers = use.cosines.map((cosine, layer) => bar(`Layer ${layer}`, cosine.toFixed(2), cosine));
    return html("li", {}, excerpt(use.excerpt), html("ol", {}, ...layers));
  });
  $("likeness").replaceChildren(...rows);
  $("no-uses").hidden = uses.length > 0;
}

// The corpus

const askCorpus = asker("corpus", showCorpus, () => ($("corpus").hidden = true));

function lookUp() {
  if (!about.corpus) return;
  $("corpus").hidden = !chosen;
  $("results").ariaBusy = true;
  $("found").textContent = "Reading its uses…";
  const layer = Number($("layer").value);
  askCorpus(chosen && { text: shown.text, sentence: chosen.sentence, position: chosen.position, layer });
}

const marker = (group, at = {}) => svg("path", { fill: MARKERS[group][0], d: MARKERS[group][1], ...at });
const rank = (index, at = {}) =>
  svg("g", { class: "rank", ...at }, svg("circle", { r: 7.5 }), svg("text", {}, index + 1));
const listed = (sign, size, ...lines) => {
  const icon = svg("svg", { viewBox: `${-size} ${-size} ${2 * size} ${2 * size}`, "aria-hidden": true }, sign);
  return html("li", {}, icon, html("div", {}, ...lines));
};

function showCorpus({ word, sentences, uses = [], nearest = [], senses }) {
  const { name, tokens, is_whole } = about.corpus;
  $("found").textContent = [
    `“${word}” is in ${count(sentences, "sentence")} of ${name} (${is_whole ? "" : "its first "}${count(tokens, "token")}).`,
    uses.length < sentences ? `A random ${uses.length} of them are compared.` : "",
    sentences && !senses ? "That is too few different uses for a map." : "",
  ].join(" ");
  $("results").ariaBusy = false;
  $("results").hidden = !sentences;
  const rows = nearest.map((at, index) => {
    const note = html("p", { class: "note" }, html("b", {}, uses[at].cosine.toFixed(2)), ` · ${uses[at].source}`);
    return listed(rank(index), 9, excerpt(uses[at].excerpt), note);
  });
  $("nearest").replaceChildren(...rows);
  for (const part of document.querySelectorAll(".mapped")) part.hidden = !senses;
  if (senses) showMap(senses, uses, nearest);
}

function showMap({ points, cluster, labels }, uses, nearest) {
  const [xs, ys] = [400, 300].map((size, axis) => {
    const values = points.map((point) => point[axis]);
    const least = Math.min(...values);
    const range = Math.max(...values) - least || 1;
    return values.map((value) => 14 + ((size - 28) * (value - least)) / range);
  });
  const placed = (draw, which, at) => {
    const node = draw(which, { transform: `translate(${xs[at]} ${ys[at]})` });
    node.onpointerenter = () => $("pointed").replaceChildren(excerpt(uses[at].excerpt));
    return node;
  };
  $("map").replaceChildren(
    ...cluster.map((group, at) => placed(marker, group, at)),
    ...nearest.map((at, index) => placed(rank, index, at)).reverse(),
  );
  $("pointed").textContent = "Each mark is a use: point at one to read it. The numbers are the nearest uses.";
  const rows = labels.map((label, group) => {
    const size = count(cluster.filter((own) => own === group).length, "use");
    const title = html("p", { class: "note" }, html("b", {}, label.phrases.join(", ") || "No typical phrase"), ` · ${size}`);
    return listed(marker(group), 7, title, excerpt(label.excerpt));
  });
  $("groups").replaceChildren(...rows);
}

// The start

const about = await ask("about", {});
$("model").textContent = `Model: ${about.model} · ${count(about.layers, "layer")} of ${about.dim} numbers`;
$("why-no-scores").textContent = about.why_no_scores;
$("no-scores").hidden = !about.why_no_scores;
for (const part of document.querySelectorAll(".scored")) part.hidden = Boolean(about.why_no_scores);
for (const direction of ["forward", "backward"]) {
  const steps = [0, 1, 2, 3, 4].map((step) => (step * MOST_BITS) / 4);
  $(`${direction}-scale`).append(...steps.map((step) => bits(direction, step, step < MOST_BITS ? step : `${step}+`)));
}
$("no-corpus").hidden = Boolean(about.corpus);
for (let layer = 1; layer < about.layers; layer++) $("layer").add(new Option(`Layer ${layer}`, layer));
$("layer").value = about.layers - 1;
$("layer").onchange = lookUp;
let pause;
$("text").oninput = () => {
  clearTimeout(pause);
  pause = setTimeout(read, PAUSE_MS);
};
read();
