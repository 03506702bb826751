// The page: the function list, the tabs, the visible rows of code, and the story of the chosen value.
// All that comes from the input is set as text, never as markup. The address keeps the state.

const byId = id => document.getElementById(id);
const index = JSON.parse(byId("index").textContent);
const state = { number: null, data: null, tab: null, sheet: null, layout: null, chosen: null, row: -1 };
const MARKS = { "+": "added", "-": "removed gone", "~": "changed", ">": "moved", "<": "moved gone" };
const KINDS = { s: "spill", r: "spill", f: "spill", v: "save" };
const TOKENS = /("[^"]*"|%(?:fixed-)?stack\.\d+|%(?:ir|ir-block|bb|const|jump-table|subreg)\.[\w.$-]*|[%$][\w-]+)/;
const MOST_LISTED = 2000;

const figure = value => value >= 100 ? Math.round(value).toLocaleString("en") : String(Number(value.toPrecision(3)));

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function button(className, onclick, ...children) {
  return Object.assign(element("button", className, ...children), { onclick });
}

function entry(name, cost, most, isCurrent, onclick) {
  const made = button("entry", onclick, element("span", "", name), element("small", "", figure(cost)));
  made.title = name;
  made.style.setProperty("--share", `${100 * cost / (most || 1)}%`);
  made.setAttribute("aria-current", isCurrent);
  return made;
}

async function load(number) {
  const script = document.querySelectorAll("script.function")[number];
  if (script.type === "application/json") return JSON.parse(script.textContent);
  const bytes = Uint8Array.from(atob(script.textContent), letter => letter.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

// For each instruction of the allocated code, which value each register or slot that it names holds.
function indexHolders(data) {
  data.registers = new Map(Object.entries(data.registers));
  data.holders = new Map();
  for (const round of data.rounds) {
    round.banks.forEach(bank => bank.peak = bank.demand.reduce((a, b) => Math.max(a, b), 0));
    const slotBars = Map.groupBy(round.bars, bar => round.columns[bar[0]]);
    round.listing.ids.forEach((id, row) => {
      const held = data.holders.get(id) ?? [];
      for (const token of data.texts[round.listing.lines[row]].split(TOKENS).filter((_, at) => at % 2)) {
        if (Object.hasOwn(round.homes, token)) held.push([round.homes[token], data.registers.get(token)]);
        const bar = token.startsWith("%stack.") && slotBars.get(token)?.find(bar => bar[1] <= 2 * row + 1 && 2 * row + 1 <= bar[2]);
        if (bar) held.push([token, bar[3]]);
      }
      data.holders.set(id, held);
    });
  }
}

// The tokens of a line, each with its value if it has one. A register that two values share in one
// instruction is matched to them in the order of the operands.
function tokensOf(text, id) {
  const held = [...state.data.holders.get(id) ?? []];
  return text.split(TOKENS).map((token, at) => {
    if (at % 2 === 0) return [token];
    const position = held.findIndex(([name]) => name === token);
    const isRepeated = held.findLastIndex(([name]) => name === token) !== position;
    return [token, state.data.registers.get(token) ?? (isRepeated ? held.splice(position, 1)[0] : held[position])?.[1]];
  });
}

function linked(text, id) {
  return tokensOf(text, id).map(([token, value]) => {
    if (value === undefined) return token;
    const link = element("span", value === state.chosen ? "value chosen" : "value", token);
    return Object.assign(link, { title: state.data.values[value].heading, onclick: () => choose(value, id === undefined) });
  });
}

function mentions(sheet, row) {
  const [text, id] = [state.data.texts[sheet.lines[row]], sheet.ids[row]];
  return state.data.holders.get(id)?.some(([, value]) => value === state.chosen)
    || state.names.some(name => text.includes(name)) && tokensOf(text, id).some(([, value]) => value === state.chosen);
}

function makeRow(row) {
  const { sheet, data } = state, id = sheet.ids[row], text = data.texts[sheet.lines[row]];
  const mark = sheet.round ? "" : `${sheet.marks[row]} `;
  const classes = ["row", MARKS[sheet.marks[row]], KINDS[sheet.kinds[row]], id < 0 && "label", sheet.mentioned.has(row) && "mentions"];
  const contents = id < 0 ? [text, element("small", "", `  runs ${figure(data.frequencies[-1 - id])}`)] : ["  ", ...linked(text, id)];
  return element("div", classes.filter(Boolean).join(" "), mark, ...contents);
}

function draw() {
  const { sheet, chosen } = state, scroller = byId("scroller");
  if (!sheet) return;
  state.layout = gutterLayout(sheet, byId("panes").clientWidth);
  drawHeadings(byId("headings"), sheet, state.layout, chosen);
  const top = scroller.scrollTop, height = byId("panes").clientHeight, first = Math.floor(top / ROW);
  const count = Math.min(sheet.ids.length - first, Math.ceil(height / ROW) + 1);
  byId("rows").style.top = `${first * ROW}px`;
  byId("rows").replaceChildren(...Array.from({ length: count }, (_, offset) => makeRow(first + offset)));
  drawGutter(byId("gutter"), sheet, state.layout, top, height, chosen);
  drawOverview(byId("overview"), sheet, top, height);
}

function scrollToRow(row) {
  state.row = row;
  byId("scroller").scrollTop = row * ROW - byId("panes").clientHeight / 2;
  draw();
}

// Steps through the mentions of the chosen value, or else through the changes or the spill code.
function step(isForwards) {
  const stops = state.sheet?.stops ?? [];
  const next = isForwards ? stops.find(row => row > state.row) ?? stops[0] : stops.findLast(row => row < state.row) ?? stops.at(-1);
  if (next !== undefined) scrollToRow(next);
}

function findStops() {
  const { sheet, chosen } = state, rows = [...sheet.ids.keys()];
  const isNotable = row => sheet.round ? "srf".includes(sheet.kinds[row]) : sheet.marks[row] !== " ";
  sheet.stops = rows.filter(chosen === null ? isNotable : row => mentions(sheet, row));
  sheet.mentioned = new Set(chosen === null ? [] : sheet.stops);
}

function makeSheet(listing, round) {
  const frequencies = state.data.frequencies, hottest = Math.log1p(frequencies.reduce((a, b) => Math.max(a, b), 8));
  let share = 0;
  const heat = Float32Array.from(listing.ids, id => share = id < 0 ? Math.log1p(frequencies[-1 - id]) / hottest : share);
  return { ...listing, round, heat };
}

function tabsOf(data) {
  const rounds = data.rounds.map((round, at) => {
    const title = data.rounds.length > 1 ? `live ranges ${at + 1}` : "live ranges";
    return { title, listing: round.listing, round };
  });
  const stages = data.stages.map(listing => ({ title: listing.title, listing }));
  return [...rounds, ...stages, { title: "frame" }];
}

function showFrame() {
  const { frame, values, stats } = state.data, largest = frame.reduce((most, object) => Math.max(most, object.size), 1);
  const tenants = Map.groupBy(values, value => value.slot);
  const row = object => {
    const bar = element("div", "size");
    bar.style.width = `${160 * object.size / largest}px`;
    const holds = object.saves ?? (tenants.get(object.name) ?? []).map(value => value.name).join(" ");
    const cells = [[object.offset ?? ""], [object.size], [bar], [object.purpose], [object.name], linked(holds)];
    return element("tr", object.purpose, ...cells.map(cell => element("td", "", ...cell)));
  };
  const headings = ["Offset", "Bytes", "", "Purpose", "Object", "Holds"].map(heading => element("th", "", heading));
  const parts = ["locals", "spills", "saves", "other"].map(part => `${stats.frame[part]} ${part}`).join(", ");
  const note = stats.frame.laid_out ? "Offsets count from the caller's stack pointer." : "It is not laid out yet.";
  const table = element("table", "", element("tr", "", ...headings));
  frame.forEach(object => table.append(row(object)));
  byId("frame").replaceChildren(element("p", "", `${stats.frame.size} bytes: ${parts}. ${note}`), table);
}

function showLegend(tab) {
  const count = mark => tab.listing.marks.split(mark).length - 1;
  const marks = [["+", "added"], ["-", "removed"], ["~", "changed"], [">", "moved"]];
  const parts = tab.round
    ? ["Left to right: block heat, pressure against the limit, registers, spill slots"]
    : marks.filter(([mark]) => count(mark)).map(([mark, name]) => element("span", name, `${count(mark)} ${name}`));
  byId("legend").replaceChildren(...parts.length ? parts : [tab.title === "input" ? "" : "No change"]);
}

// The instruction in the middle of the window stays there, if the new tab has it.
function showTab(tab) {
  const middle = Math.floor((byId("scroller").scrollTop + byId("panes").clientHeight / 2) / ROW);
  const anchors = state.sheet?.ids.slice(middle, middle + 50) ?? [];
  Object.assign(state, { tab, sheet: tab.listing ? makeSheet(tab.listing, tab.round) : null });
  byId("tabs").replaceChildren(...state.tabs.map(each => {
    const made = button("", () => showTab(each), each.title);
    made.setAttribute("role", "tab");
    made.setAttribute("aria-selected", each === tab);
    return made;
  }));
  [byId("code").hidden, byId("frame").hidden] = [!tab.listing, !!tab.listing];
  if (tab.listing) {
    byId("extent").style.height = `${tab.listing.ids.length * ROW}px`;
    showLegend(tab);
    findStops();
    draw();
    scrollToRow(anchors.map(id => tab.listing.ids.indexOf(id)).find(row => row >= 0) ?? -1);
  } else showFrame();
  saveAddress();
}

function showStory() {
  const { data, chosen } = state, value = data.values[chosen];
  const lines = (value?.story ?? []).flatMap(([label, text]) => [label && element("dt", "", label), element("dd", "", ...linked(text))]);
  const story = value ? [element("h2", "", value.heading), element("dl", "", ...lines.filter(Boolean))] : ["Click a value or a bar for its story."];
  byId("story").replaceChildren(...story);
  const costliest = [...data.values.entries()].filter(([, each]) => each.cost > 0).sort((a, b) => b[1].cost - a[1].cost).slice(0, 30);
  const entries = costliest.map(([at, each]) => entry(each.name, each.cost, costliest[0][1].cost, at === chosen, () => choose(at, true)));
  byId("costliest").replaceChildren(...entries.length ? entries : ["The allocator added no code."]);
}

function choose(value, goesThere) {
  state.chosen = value;
  state.names = [...state.data.registers].filter(([, each]) => each === value).map(([name]) => name);
  showStory();
  if (state.sheet) {
    findStops();
    const hottest = state.sheet.ids.indexOf(state.data.values[value]?.hottest);
    if (goesThere) scrollToRow(hottest >= 0 ? hottest : state.sheet.stops[0] ?? state.row);
    else draw();
  } else if (state.tab) showFrame();
  saveAddress();
}

function listFunctions() {
  const wanted = byId("filter").value.toLowerCase();
  const found = [...index.entries()].filter(([, each]) => each.name.toLowerCase().includes(wanted));
  const entries = found.slice(0, MOST_LISTED).map(([at, each]) => entry(each.name, each.cost, index[0].cost, at === state.number, () => showFunction(at)));
  byId("functions").replaceChildren(...entries, found.length > MOST_LISTED ? `${found.length - MOST_LISTED} more: use the filter` : "");
}

async function showFunction(number, wanted = new URLSearchParams()) {
  state.number = number;
  const data = await load(number), stats = data.stats;
  if (state.number !== number) return;
  indexHolders(data);
  const title = wanted.get("tab") ?? state.tab?.title;
  Object.assign(state, { data, tabs: tabsOf(data), tab: null, sheet: null });
  byId("name").textContent = stats.name;
  document.title = `${stats.name} - mirtool view`;
  const parts = ["spills", "reloads", "folded", "copies", "remats", "saves"].filter(kind => stats[kind].count);
  byId("summary").textContent = [`cost ${figure(stats.cost)}`, ...parts.map(kind => `${kind} ${figure(stats[kind].runs)}`), `frame ${stats.frame.size} bytes`].join(", ");
  listFunctions();
  choose(null, false);
  showTab(state.tabs.find(tab => tab.title === title) ?? state.tabs[0]);
  if (data.registers.has(wanted.get("value"))) choose(data.registers.get(wanted.get("value")), true);
}

function saveAddress() {
  if (!state.tab) return;
  const fields = new URLSearchParams({ function: state.data.stats.name, tab: state.tab.title });
  if (state.chosen !== null) fields.set("value", state.data.values[state.chosen].name);
  history.replaceState(null, "", `#${fields}`);
}

function followAddress() {
  const wanted = new URLSearchParams(location.hash.slice(1));
  showFunction(Math.max(0, index.findIndex(each => each.name === wanted.get("function"))), wanted);
}

const pointedBar = event => barAt(state.sheet, state.layout, event.offsetX, event.offsetY + byId("scroller").scrollTop);

byId("gutter").onclick = event => choose(pointedBar(event)?.[3] ?? null, false);
byId("gutter").onmousemove = event => {
  const bar = pointedBar(event), round = state.sheet.round, row = Math.floor((event.offsetY + byId("scroller").scrollTop) / ROW);
  const pressure = (round?.banks ?? []).map(bank => `${bank.name}: ${bank.demand[row] ?? 0} of ${bank.limit}`);
  event.target.title = bar ? `${state.data.values[bar[3]].name} in ${round.columns[bar[0]]}` : pressure.join("\n");
};
byId("gutter").addEventListener("wheel", event => byId("scroller").scrollBy(0, event.deltaY), { passive: true });
byId("overview").onclick = event => scrollToRow(Math.floor(event.offsetY / Math.min(ROW, event.target.clientHeight / state.sheet.ids.length)));
byId("scroller").onscroll = draw;
byId("filter").oninput = listFunctions;
byId("find").oninput = event => {
  const value = state.data.registers.get(`%${event.target.value.trim().replace(/^%/, "")}`);
  if (value !== undefined) choose(value, true);
};
byId("next").onclick = () => step(true);
byId("previous").onclick = () => step(false);
onkeydown = event => {
  if (event.target.tagName === "INPUT" || event.ctrlKey || event.metaKey) return;
  if (event.key === "n" || event.key === "p") step(event.key === "n");
  if (event.key === "Escape") choose(null, false);
};
onresize = draw;
onhashchange = followAddress;
followAddress();
