// What the reader can choose: a function, a tab, and a value or a block. The address keeps all three, and each choice is
// a step in the browser's history.

const index = JSON.parse(byId("index").textContent);
const say = message => byId("message").textContent = message;

async function load(number) {
  const script = document.querySelectorAll("script.function")[number];
  if (script.type === "application/json") return JSON.parse(script.textContent);
  const bytes = Uint8Array.from(atob(script.textContent), letter => letter.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

function prepare(data) {
  const last = data.stages.at(-1), labels = [...last.ids.entries()].filter(([, id]) => id < 0);
  data.registers = new Map(Object.entries(data.registers));
  data.labels = new Map(labels.map(([row, id]) => [id, data.texts[last.lines[row]].slice(0, -1)]));
  data.blocks = new Map([...data.labels].map(([id, name]) => [name.match(/^bb\.\d+/)[0], id]));
  for (const bank of data.rounds.flatMap(round => round.banks)) bank.peak = largest(bank.demand, 0);
}

function tabsOf(data) {
  const rounds = data.rounds.map((round, at) => {
    const title = data.rounds.length > 1 ? `live ranges ${at + 1}` : "live ranges";
    return { title, listing: round.listing, round };
  });
  const stages = data.stages.map(listing => ({ title: listing.title, listing }));
  return [...rounds, ...stages, { title: "frame" }];
}

function showTab(tab) {
  notePlace();
  const current = state.sheet?.ids[state.row];
  Object.assign(state, { tab, sheet: tab.listing ? makeSheet(tab) : null });
  refill("tabs", state.tabs.map(each => {
    const made = button("", () => { showTab(each); saveAddress(); }, each.title);
    made.setAttribute("role", "tab");
    made.setAttribute("aria-selected", each === tab);
    return made;
  }));
  [byId("code").hidden, byId("frame").hidden] = [!tab.listing, !!tab.listing];
  if (!tab.listing) return showFrame();
  state.row = state.sheet.rowOf.get(current) ?? -1;
  showLegend(tab);
  findStops();
  restorePlace();
}

// Goes to the first of some instructions, preferring one that mentions the chosen value, in this tab if it has any.
function goToFirstOf(ids) {
  const has = tab => ids.some(id => tab.listing?.ids.includes(id)), tab = [state.tab, ...state.tabs].find(has);
  if (!tab) return say("That place has no instruction in this function.");
  if (tab !== state.tab) { showTab(tab); saveAddress(); }
  const rows = ids.map(id => state.sheet.rowOf.get(id)).filter(row => row !== undefined);
  goToRow(rows.find(row => state.sheet.mentioned.has(row)) ?? rows[0]);
}

function showChoice(value, block, goesThere) {
  Object.assign(state, { value, block });
  say("");
  showPanel();
  const { sheet } = state;
  if (!sheet) return showFrame();
  findStops();
  const row = sheet.rowOf.get(block ?? state.data.values[value]?.hottest) ?? (value === null ? undefined : sheet.stops[0]);
  if (goesThere && row !== undefined) goToRow(row);
  else draw();
}

function chooseValue(value, goesThere) {
  showChoice(value, null, goesThere);
  saveAddress();
}

function chooseBlock(id, goesThere) {
  if (goesThere && !state.sheet) showTab(state.tabs[0]);
  showChoice(null, id, goesThere);
  saveAddress();
}

// Returns false if another function has been chosen meanwhile.
async function showFunction(number) {
  state.number = number;
  const data = await load(number), title = state.tab?.title;
  if (state.number !== number) return false;
  prepare(data);
  Object.assign(state, { data, tabs: tabsOf(data), sheet: null, value: null, block: null, row: -1, place: null });
  showSummary();
  listFunctions();
  showTab(state.tabs.find(tab => tab.title === title) ?? state.tabs[0]);
  showChoice(null, null, false);
  return true;
}

async function chooseFunction(number) {
  if (await showFunction(number)) saveAddress();
}

// A virtual register, with or without its sign, or else the costliest value of a source variable or a slot.
function valueCalled(name) {
  const { registers, values } = state.data;
  const named = [...values.keys()].filter(at => values[at].name === name || values[at].slot === name || values[at].variables.includes(name));
  return registers.get(name) ?? named.sort((a, b) => values[b].cost - values[a].cost)[0] ?? registers.get(`%${name}`) ?? null;
}

function address() {
  const fields = new URLSearchParams({ function: state.data.stats.name, tab: state.tab.title });
  if (state.value !== null) fields.set("value", state.data.values[state.value].name);
  if (state.block !== null) fields.set("block", state.data.labels.get(state.block).match(/^bb\.\d+/)[0]);
  return `#${fields}`;
}

// The letters of one typed name make one step between them.
function saveAddress(isTyped = false) {
  if (address() !== location.hash) history[isTyped && history.state?.isTyped ? "replaceState" : "pushState"]({ isTyped }, "", address());
}

async function followAddress() {
  const wanted = new URLSearchParams(location.hash.slice(1)), [name, title, value, block] = ["function", "tab", "value", "block"].map(key => wanted.get(key));
  const number = name === null ? 0 : index.findIndex(each => each.name === name);
  if (Math.max(number, 0) !== state.number && !await showFunction(Math.max(number, 0))) return;
  if (number < 0) return say(`There is no function ${name}.`);
  showTab(state.tabs.find(tab => tab.title === title) ?? state.tabs[0]);
  showChoice(value === null ? null : valueCalled(value), state.data.blocks.get(block) ?? null, true);
  if (value !== null && state.value === null) say(`This function has no value ${value}.`);
  if (block !== null && state.block === null) say(`This function has no block ${block}.`);
  if (title !== null && state.tab.title !== title) say(`This function has no tab ${title}.`);
  if (!location.hash) history.replaceState(null, "", address());
}

function find(name) {
  showChoice(name ? valueCalled(name) : null, null, true);
  saveAddress(true);
  if (name && state.value === null) say(`This function has no value ${name}.`);
}

function toggle(id, isPressed, apply = () => {}) {
  const set = pressed => { byId(id).setAttribute("aria-pressed", pressed); apply(pressed); };
  byId(id).onclick = () => { notePlace(); set(!isOn(id)); restorePlace(); };
  set(isPressed);
}

const pointedHalf = event => halfAt(state.sheet, event.offsetY + byId("scroller").scrollTop);
const pointedBar = event => barAt(state.sheet, state.layout, event.offsetX, pointedHalf(event));

byId("gutter").onclick = event => chooseValue(pointedBar(event)?.[3] ?? null, false);
byId("gutter").onmousemove = event => {
  const bar = pointedBar(event), round = state.sheet.round, row = Math.floor(pointedHalf(event) / 2);
  const pressure = (round?.banks ?? []).map(bank => `${bank.name}: ${bank.demand[row] ?? 0} of ${bank.limit}`);
  event.target.title = bar ? `${state.data.values[bar[3]].title} in ${round.columns[bar[0]]}` : pressure.join("\n");
};
byId("gutter").addEventListener("wheel", event => byId("scroller").scrollBy(0, event.deltaY), { passive: true });
byId("overview").onclick = event => goToRow(rowAt(state.sheet, event.offsetY / overviewScale(state.sheet, event.target.clientHeight)));
byId("scroller").onscroll = () => { notePlace(); draw(); };
byId("filter").oninput = listFunctions;
byId("find").oninput = event => find(event.target.value.trim());
byId("next").onclick = () => step(true);
byId("previous").onclick = () => step(false);
toggle("list", innerWidth >= 1400, pressed => document.querySelector("nav").hidden = !pressed);
toggle("panel", true, pressed => document.querySelector("aside").hidden = !pressed);
toggle("wrap", false, pressed => byId("rows").classList.toggle("wrapped", pressed));
toggle("source", true);
onkeydown = event => {
  if (event.target.tagName === "INPUT" || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "n" || event.key === "p") step(event.key === "n");
  if (event.key === "Escape") chooseValue(null, false);
};
onresize = restorePlace;
onhashchange = followAddress;
byId("skipped").append(...JSON.parse(byId("left-out").textContent).map(reason => element("div", "", `Skipped ${reason}`)));
followAddress();
