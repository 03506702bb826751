// The code of the tab on show. Only the rows in view are in the document.

const MARKS = { "+": "added", "-": "removed gone", "~": "changed", ">": "moved", "<": "moved gone" };
const KINDS = { s: "spill", r: "spill", f: "spill", v: "save" };
const TOKENS = /("[^"]*"|%(?:fixed-)?stack\.\d+|%(?:ir|ir-block|bb|const|jump-table|subreg)\.[\w.$-]*|[%$][\w-]+)/;
// In characters: the mark and indentation of a row, and room for what follows a label or a moved row.
const INDENT = 4, TRAILER = 16;

const isOn = id => byId(id).getAttribute("aria-pressed") === "true";
const textOf = (sheet, row) => state.data.texts[sheet.lines[row]];
const sourceOf = id => state.data.source_lines[state.data.source_of[id]];

function makeSheet({ listing, round }) {
  const frequencies = state.data.frequencies, hottest = Math.log1p(largest(frequencies, 8));
  let share = 0;
  const heat = Float32Array.from(listing.ids, id => share = id < 0 ? Math.log1p(frequencies[-1 - id]) / hottest : share);
  // A moved instruction has two rows.
  const rowOf = new Map(), otherEnd = new Map();
  listing.ids.forEach((id, row) => {
    if (rowOf.has(id)) otherEnd.set(row, rowOf.get(id)).set(rowOf.get(id), row);
    if (!rowOf.has(id) || listing.marks[row] === ">") rowOf.set(id, row);
  });
  return { ...listing, round, heat, rowOf, otherEnd, tops: null, stops: [] };
}

// Works out where each row starts. A wrapped row takes a line for each `columns` characters.
function measure() {
  const { sheet } = state, scroller = byId("scroller");
  state.layout = gutterLayout(sheet, byId("panes").clientWidth);
  byId("gutter").style.width = `${state.layout.width}px`;
  drawHeadings(byId("headings"), sheet, state.layout, state.value);
  const sourceWidth = isOn("source") && state.data.source_lines.length ? Math.floor(0.3 * scroller.clientWidth) : 0;
  const letter = byId("ruler").getBoundingClientRect().width / byId("ruler").textContent.length;
  const columns = isOn("wrap") ? Math.max(20, Math.floor((scroller.clientWidth - sourceWidth - 12) / letter)) : Infinity;
  sheet.tops = new Float64Array(sheet.ids.length + 1);
  let longest = 0;
  sheet.ids.forEach((id, row) => {
    const length = INDENT + textOf(sheet, row).length + (id < 0 || sheet.otherEnd.has(row) ? TRAILER : 0);
    longest = Math.max(longest, length);
    sheet.tops[row + 1] = sheet.tops[row] + ROW * Math.max(1, Math.ceil(length / columns));
  });
  Object.assign(sheet, { sourceWidth, codeWidth: Math.min(columns, longest) * letter + 1 });
  Object.assign(byId("extent").style, { height: `${sheet.tops.at(-1)}px`, width: `${sheet.codeWidth + sourceWidth + 8}px` });
}

// The tokens of a row, each with its value if it has one. Operands that name one register take its values in order.
function tokensOf(sheet, row) {
  const links = [...state.data.links[sheet.links[row]]];
  return textOf(sheet, row).split(TOKENS).map((token, at) => {
    const position = at % 2 ? links.findIndex(([name]) => name === token) : -1;
    if (position < 0) return [token, at % 2 ? state.data.registers.get(token) : undefined];
    const isRepeated = links.findLastIndex(([name]) => name === token) !== position;
    return [token, (isRepeated ? links.splice(position, 1)[0] : links[position])[1] ?? undefined];
  });
}

function valueLink(text, value, goesThere) {
  const link = element("span", value === state.value ? "value chosen" : "value", text);
  return Object.assign(link, { title: state.data.values[value].heading, onclick: () => chooseValue(value, goesThere) });
}

const jumpLink = (text, onclick) => Object.assign(element("span", "jump", text), { onclick });

function mentions(sheet, row, names) {
  return state.data.links[sheet.links[row]].some(([, value]) => value === state.value)
    || names.some(name => textOf(sheet, row).includes(name)) && tokensOf(sheet, row).some(([, value]) => value === state.value);
}

function contentsOf(sheet, row) {
  const id = sheet.ids[row], other = sheet.otherEnd.get(row);
  if (id < 0) {
    return [jumpLink(textOf(sheet, row), () => chooseBlock(id, false)), element("small", "", `  runs ${figure(state.data.frequencies[-1 - id])}`)];
  }
  const tokens = tokensOf(sheet, row).map(([token, value]) => value === undefined ? token : valueLink(token, value, false));
  if (other === undefined || sheet.otherEnd.get(row - 1) === other - 1) return ["  ", ...tokens];
  const block = textOf(sheet, sheet.ids.findLastIndex((each, at) => at <= other && each < 0)).match(/^bb\.\d+/)?.[0];
  const link = jumpLink(`${sheet.marks[row] === ">" ? "from" : "to"} ${block}`, () => goToRow(other));
  link.classList.add("other-end");
  return [" ", link, " ", ...tokens];
}

// A source line is shown where it starts, and at the top of the window.
function sourceCell(sheet, row, isFirst) {
  const source = sourceOf(sheet.ids[row]), cell = element("span", "source");
  cell.style.width = `${sheet.sourceWidth}px`;
  if (source && (isFirst || source !== sourceOf(sheet.ids[row - 1]))) {
    cell.append(source.text === null ? `${source.file.split("/").at(-1)}:${source.line}` : `${source.line}: ${source.text}`);
    cell.title = `${source.file}:${source.line}\n${source.text ?? ""}`;
  }
  return cell;
}

function makeRow(sheet, row, isFirst) {
  const flags = { label: sheet.ids[row] < 0, mentions: sheet.mentioned.has(row), current: row === state.row };
  const classes = ["row", MARKS[sheet.marks[row]], KINDS[sheet.kinds[row]], ...Object.keys(flags).filter(name => flags[name])];
  const code = element("span", "code", sheet.round ? "" : `${sheet.marks[row]} `, ...contentsOf(sheet, row));
  code.style.width = `${sheet.codeWidth}px`;
  const made = element("div", classes.filter(Boolean).join(" "), code, ...sheet.sourceWidth ? [sourceCell(sheet, row, isFirst)] : []);
  made.style.height = `${sheet.tops[row + 1] - sheet.tops[row]}px`;
  made.dataset.id = sheet.ids[row];
  return made;
}

// The first and the last row that can be seen.
function rowsInView() {
  const { scrollTop, clientHeight } = byId("scroller");
  return [rowAt(state.sheet, scrollTop), rowAt(state.sheet, scrollTop + clientHeight - 1)];
}

function draw() {
  const { sheet, value } = state;
  if (!sheet) return;
  const top = byId("scroller").scrollTop, height = byId("panes").clientHeight, [first, last] = rowsInView();
  byId("rows").style.top = `${sheet.tops[first]}px`;
  byId("rows").replaceChildren(...Array.from({ length: last - first + 1 }, (_, offset) => makeRow(sheet, first + offset, offset === 0)));
  drawHeadings(byId("headings"), sheet, state.layout, value);
  drawGutter(byId("gutter"), sheet, state.layout, top, height, value);
  drawOverview(byId("overview"), sheet, top, height);
  const at = sheet.stops.indexOf(state.row), count = sheet.stops.length;
  byId("count").textContent = at >= 0 ? `${at + 1} of ${count}` : `${count} in all`;
}

// Notes what is at the top of the window, unless that is where the page itself has put it.
function notePlace() {
  const { sheet, tab } = state, { scrollTop, scrollLeft } = byId("scroller");
  if (!sheet || state.place && sheet.restored === `${scrollTop} ${scrollLeft}`) return;
  const row = rowAt(sheet, scrollTop);
  state.place = { tab, row, ids: sheet.ids.slice(row, row + 200), offset: scrollTop - sheet.tops[row], left: scrollLeft };
  sheet.restored = null;
}

// Lays the rows out, and scrolls to the first instruction of the noted place that this tab has.
function restorePlace() {
  const { sheet, place } = state, scroller = byId("scroller");
  if (!sheet) return;
  measure();
  const row = place?.tab === state.tab ? place.row : place?.ids.map(id => sheet.rowOf.get(id)).find(each => each !== undefined);
  scroller.scrollTo(place?.left ?? 0, row === undefined ? 0 : sheet.tops[row] + place.offset);
  sheet.restored = `${scroller.scrollTop} ${scroller.scrollLeft}`;
  draw();
}

// Marks a row, and brings it into view, with the chosen value in it.
function goToRow(row) {
  const scroller = byId("scroller"), [first, last] = rowsInView();
  state.row = row;
  if (row <= first || row >= last) scroller.scrollTop = state.sheet.tops[row] - scroller.clientHeight / 2;
  scroller.scrollLeft = 0;
  draw();
  const target = document.querySelector(".row.current .chosen")?.getBoundingClientRect();
  const edge = scroller.getBoundingClientRect().left + scroller.clientWidth - state.sheet.sourceWidth;
  if (target && target.right > edge) scroller.scrollLeft = target.right - edge + 24;
  notePlace();
}

// Goes on from the current row if that is in view, and otherwise from what is.
function step(isForwards) {
  if (!state.sheet?.stops.length) return;
  const stops = state.sheet.stops, [first, last] = rowsInView(), isInView = first <= state.row && state.row <= last;
  if (isForwards) goToRow(stops.find(row => row > (isInView ? state.row : first - 1)) ?? stops[0]);
  else goToRow(stops.findLast(row => row < (isInView ? state.row : last + 1)) ?? stops.at(-1));
}

// The steps are the mentions of the chosen value, or else the changes or the spill code. A moved run is one, where it ends up.
function findStops() {
  const { sheet, value } = state, rows = [...sheet.ids.keys()];
  const names = [...state.data.registers].filter(([, each]) => each === value).map(([name]) => name);
  const isChange = row => "+-~".includes(sheet.marks[row]) || sheet.marks[row] === ">" && sheet.marks[row - 1] !== ">";
  const isNotable = row => sheet.round || sheet.title === "input" ? "srf".includes(sheet.kinds[row]) : isChange(row);
  sheet.stops = rows.filter(value === null ? isNotable : row => mentions(sheet, row, names));
  sheet.mentioned = new Set(value === null ? [] : sheet.stops);
}
