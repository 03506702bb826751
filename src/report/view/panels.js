// What stands around the code: the lists, the story of the chosen value or block, and the frame.

const MOST_LISTED = 2000, MOST_RANKED = 20;
const ADDED = ["spills", "reloads", "folded", "copies", "remats"];
const PLACES = /(%ir-block\.[\w.$-]*|%[\w-]+|bb\.\d+(?:\.[\w.$-]*\w)?(?: \(%[^)]*\))?(?:, line \d+)?|[^\s(]+:\d+:\d+|line \d+)/;

function listFunctions() {
  const wanted = byId("filter").value.toLowerCase();
  const found = [...index.entries()].filter(([, each]) => each.name.toLowerCase().includes(wanted));
  const entries = found.slice(0, MOST_LISTED).map(([at, each]) => entry(each.name, each.cost, index[0].cost, at === state.number, () => chooseFunction(at)));
  const note = found.length > MOST_LISTED ? `${found.length - MOST_LISTED} more: use the filter` : found.length ? "" : "No function has that in its name.";
  refill("functions", [...entries, note]);
}

function showSummary() {
  const { stats } = state.data, kinds = [...ADDED, "saves"].filter(kind => stats[kind].count);
  const other = stats.allocator === "llc" ? "mirtool" : "llc";
  const whose = stats.allocator ? ` as ${stats.allocator} allocates it` : "";
  const rival = stats.other_allocator_cost == null ? "" : ` (${other}: ${figure(stats.other_allocator_cost)})`;
  const parts = [`cost ${figure(stats.cost)}${whose}${rival}`, ...kinds.map(kind => `${kind} ${figure(stats[kind].runs)}`), `frame ${stats.frame.size} bytes`];
  if (stats.waves) parts.push(`${stats.waves.sgprs} SGPRs, ${stats.waves.vgprs} VGPRs, ${stats.waves.occupancy} waves`);
  byId("name").textContent = stats.name;
  byId("summary").textContent = parts.join(", ");
  byId("source").hidden = !state.data.source_lines.length;
  document.title = `${stats.name} - mirtool view`;
}

function showLegend(tab) {
  const count = mark => tab.listing.marks.split(mark).length - 1;
  const marks = [["+", "added"], ["-", "removed"], ["~", "changed"], [">", "moved"]];
  const parts = tab.round
    ? [`Left to right: block heat, ${tab.round.banks.length ? "pressure, " : ""}registers, spill slots`]
    : marks.filter(([mark]) => count(mark)).map(([mark, name]) => element("span", name, `${count(mark)} ${name}`));
  byId("legend").replaceChildren(...parts.length ? parts : [tab.title === "input" ? "" : "No change"]);
}

function showFrame() {
  const { frame, values, stats } = state.data, most = largest(frame.map(object => object.size), 1);
  const row = object => {
    const bar = element("div", "size");
    bar.style.width = `${160 * object.size / most}px`;
    const tenants = object.values.map(value => element("div", "", valueLink(values[value].title, value, false)));
    const cells = [[object.offset ?? ""], [object.size], [bar], [object.purpose], [object.name], object.holds === null ? tenants : [object.holds]];
    return element("tr", object.purpose, ...cells.map(cell => element("td", "", ...cell)));
  };
  const headings = ["Offset", "Bytes", "", "Purpose", "Object", "Holds"].map(heading => element("th", "", heading));
  const parts = ["locals", "spills", "saves", "other"].map(part => `${stats.frame[part]} ${part}`).join(", ");
  const note = stats.frame.laid_out ? "Offsets count from the caller's stack pointer." : "It is not laid out yet.";
  const table = element("table", "", element("tr", "", ...headings));
  frame.forEach(object => table.append(row(object)));
  byId("frame").replaceChildren(element("p", "", `${stats.frame.size} bytes: ${parts}. ${note}`), table);
}

// The ids of the instructions that a place in a story stands for. After a block, a line is one of the MIR file.
function idsAt(place) {
  const { data } = state, [, block, mirLine] = place.match(/^(bb\.\d+)(?:.*, line (\d+)$)?/) ?? [];
  if (block) return [data.mir_lines.indexOf(Number(mirLine)), data.blocks.get(block)].filter((id, at) => at ? id !== undefined : id >= 0);
  const [, file, line] = place.match(/^(.*):(\d+):\d+$/) ?? place.match(/^line ()(\d+)$/) ?? [];
  const ids = [...data.source_of.keys()].filter(id => sourceOf(id)?.line === Number(line) && (!file || sourceOf(id).file === file));
  const exact = ids.filter(id => file && place.endsWith(`:${data.columns[id]}`));
  return exact.length ? exact : ids;
}

function storyText(text) {
  return text.split(PLACES).map((token, at) => {
    if (at % 2 === 0) return token;
    if (token.startsWith("%")) return state.data.registers.has(token) ? valueLink(token, state.data.registers.get(token), true) : token;
    return jumpLink(token, () => goToFirstOf(idsAt(token)));
  });
}

function valueStory(value) {
  const lines = value.story.flatMap(([label, text]) => [label && element("dt", "", label), element("dd", "", ...storyText(text))]);
  return [element("h2", "", value.heading), element("dl", "", ...lines.filter(Boolean))];
}

function blockStory(id) {
  const { data } = state, lines = [];
  for (const round of data.rounds) {
    const top = 2 * round.listing.ids.indexOf(id) + 1;
    const places = Map.groupBy(round.bars.filter(bar => bar[1] <= top && top < bar[2]), bar => bar[3]);
    for (const [value, bars] of places) {
      lines.push(element("dd", "", valueLink(data.values[value].title, value, false), ` in ${bars.map(bar => round.columns[bar[0]]).join(", ")}`));
    }
  }
  const heading = element("h2", "", `${data.labels.get(id)} runs ${figure(data.frequencies[-1 - id])} times a call`);
  return [heading, element("dl", "", element("dt", "", lines.length ? "live on entry" : "Nothing is live on entry."), ...lines)];
}

function ranking(id, items, otherwise) {
  const shown = items.slice(0, MOST_RANKED), most = largest(shown.map(([, amount]) => amount), 0);
  refill(id, shown.length ? shown.map(([name, amount, isCurrent, onclick]) => entry(name, amount, most, isCurrent, onclick)) : [otherwise]);
}

function showPanel() {
  const { data, value, block } = state;
  const hint = "Click a value, a bar or a block for its story.";
  byId("story").replaceChildren(...value !== null ? valueStory(data.values[value]) : block !== null ? blockStory(block) : [hint]);
  const costly = [...data.values.entries()].filter(([, each]) => each.cost > 0).sort((a, b) => b[1].cost - a[1].cost);
  const hasAdded = ADDED.some(kind => data.stats[kind].count);
  ranking("costliest", costly.map(([at, each]) => [each.title, each.cost, at === value, () => chooseValue(at, true)]),
    hasAdded ? "What it costs belongs to no one value." : "The allocator added no code.");
  const blockEntry = (id, name) => [name, data.frequencies[-1 - id], id === block, () => chooseBlock(id, true)];
  const byRuns = (a, b) => b[1] - a[1];
  const loopEntry = loop => blockEntry(data.blocks.get(loop.header.match(/^bb\.\d+/)[0]), `${loop.header}, cost ${figure(loop.figures.cost)}`);
  ranking("loops", data.loops.map(loopEntry).sort(byRuns), "It has no loop.");
  ranking("blocks", [...data.labels].map(([id, name]) => blockEntry(id, name)).sort(byRuns), "");
}
