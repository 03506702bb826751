// The canvases beside the code: block heat, pressure, live ranges, and the overview.
// Each draws from a `sheet`, which sheet.js prepares for the tab on show.

const ROW = 16, HEAT = 10, CURVE = 44, HEADINGS = 58, OVERVIEW = 16;

const themed = name => getComputedStyle(document.body).getPropertyValue(name);
const heatColour = share => `rgba(234, 88, 12, ${0.04 + 0.96 * share})`;
const valueColour = value => `hsl(${(value * 137.5) % 360} 50% 58%)`;

// The row at a height, and the height of a point that is counted in half rows.
function rowAt({ tops }, y) {
  let [low, high] = [0, tops.length - 2];
  while (low < high) {
    const middle = Math.ceil((low + high) / 2);
    if (tops[middle] <= y) low = middle;
    else high = middle - 1;
  }
  return low;
}

const heightAt = ({ tops }, half) => (tops[Math.floor(half / 2)] + (tops[Math.ceil(half / 2)] ?? tops.at(-1))) / 2;

function halfAt(sheet, y) {
  const row = rowAt(sheet, y);
  return 2 * row + (y < heightAt(sheet, 2 * row + 1) ? 0 : 1);
}

function pen(canvas, width, height) {
  const scale = devicePixelRatio;
  Object.assign(canvas, { width: width * scale, height: height * scale });
  Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
  const context = canvas.getContext("2d");
  context.scale(scale, scale);
  context.font = "10px system-ui, sans-serif";
  return context;
}

// Columns narrow until they fit in a third of the room.
function gutterLayout(sheet, room) {
  if (!sheet.round) return { left: HEAT, column: 0, width: HEAT };
  const left = HEAT + 4 + sheet.round.banks.length * (CURVE + 4), count = sheet.round.columns.length;
  const column = Math.max(count > 100 ? 1 : 3, Math.min(11, (room / 3 - left) / count));
  return { left, column, width: Math.ceil(left + column * count + 4) };
}

function drawHeadings(canvas, sheet, layout, chosen) {
  canvas.hidden = !sheet.round;
  if (!sheet.round) return;
  const context = pen(canvas, layout.width, HEADINGS);
  context.fillStyle = themed("--faint");
  sheet.round.banks.forEach((bank, position) => {
    const x = HEAT + 4 + position * (CURVE + 4);
    context.fillText(bank.name, x, HEADINGS - 16, CURVE);
    context.fillText(`limit ${bank.limit}`, x, HEADINGS - 4, CURVE);
  });
  const own = new Set(sheet.round.bars.filter(bar => bar[3] === chosen).map(bar => bar[0]));
  const step = Math.ceil(8 / layout.column);
  context.font = "9px system-ui, sans-serif";
  context.rotate(-Math.PI / 2);
  context.textBaseline = "middle";
  sheet.round.columns.forEach((name, column) => {
    // Where not every name fits, those of the chosen value come first.
    if (!own.has(column) && (column % step || [...own].some(other => Math.abs(other - column) < step))) return;
    context.fillStyle = themed(own.has(column) ? "--accent" : "--faint");
    context.fillText(name, 3 - HEADINGS, layout.left + (column + 0.5) * layout.column, HEADINGS - 4);
  });
}

function drawCurve(context, { tops }, bank, x, first, last, top) {
  const scale = CURVE / Math.max(bank.peak, bank.limit, 1), [calm, over] = [themed("--rule"), themed("--spill")];
  for (let row = first; row < last; row++) {
    const demand = bank.demand[row], y = tops[row] - top, height = tops[row + 1] - tops[row];
    context.fillStyle = over;
    if (demand > bank.limit) context.fillRect(x, y, demand * scale, height);
    context.fillStyle = calm;
    context.fillRect(x, y, Math.min(demand, bank.limit) * scale, height);
  }
  context.fillStyle = themed("--ink");
  context.fillRect(x + bank.limit * scale - 0.5, 0, 1, tops[last] - top);
}

function drawGutter(canvas, sheet, layout, top, height, chosen) {
  const context = pen(canvas, layout.width, height);
  const first = rowAt(sheet, top), last = rowAt(sheet, top + height) + 1;
  for (let row = first; row < last; row++) {
    context.fillStyle = heatColour(sheet.heat[row]);
    context.fillRect(0, sheet.tops[row] - top, HEAT, sheet.tops[row + 1] - sheet.tops[row]);
  }
  if (!sheet.round) return;
  sheet.round.banks.forEach((bank, position) => drawCurve(context, sheet, bank, HEAT + 4 + position * (CURVE + 4), first, last, top));
  const accent = themed("--accent"), gap = layout.column > 4 ? 2 : 0;
  for (const [column, start, end, value] of sheet.round.bars) {
    if (end < 2 * first || start > 2 * last) continue;
    const from = Math.max(heightAt(sheet, start) - top, -1), to = Math.min(heightAt(sheet, end) - top, height + 2);
    context.globalAlpha = chosen === null || value === chosen ? 1 : 0.35;
    context.fillStyle = value === chosen ? accent : valueColour(value);
    context.fillRect(layout.left + column * layout.column, from, layout.column - gap, to - from - 1);
  }
}

function barAt(sheet, layout, x, half) {
  const column = Math.floor((x - layout.left) / layout.column);
  return sheet.round?.bars.find(bar => bar[0] === column && bar[1] <= half && half < bar[2]);
}

const overviewScale = (sheet, height) => Math.min(1, height / sheet.tops.at(-1));

function drawOverview(canvas, sheet, top, height) {
  const context = pen(canvas, OVERVIEW, height), extent = sheet.tops.at(-1), scale = overviewScale(sheet, height);
  for (let y = 0; y < extent * scale; y++) {
    context.fillStyle = heatColour(largest(sheet.heat.subarray(rowAt(sheet, y / scale), rowAt(sheet, (y + 1) / scale) + 1), 0));
    context.fillRect(0, y, OVERVIEW / 2, 1);
  }
  context.fillStyle = themed("--accent");
  for (const row of sheet.stops) context.fillRect(OVERVIEW / 2, sheet.tops[row] * scale, OVERVIEW / 2, 2);
  context.strokeStyle = themed("--ink");
  context.strokeRect(0.5, top * scale + 0.5, OVERVIEW - 1, Math.max(2, Math.min(extent, height) * scale - 1));
}
