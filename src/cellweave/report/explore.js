const $ = id => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const columns = new Map(data.columns);
const clusterOf = columns.get("clusters").codes.map(
  code => data.clusters.findIndex(cluster => cluster.id === columns.get("clusters").groups[code]));
const cells = data.x.map((_, cell) => cell);
const size = cells.length > 8000 ? 3 : cells.length > 800 ? 5 : 8;
// Plotly reads markup in names.
const plain = text => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;");
const short = text => plain(text.length > 26 ? `${text.slice(0, 13)}…${text.slice(-12)}` : text);
let genes, isSaved = true;
const allGenes = () => genes ??= new Map(JSON.parse($("genes").textContent));

function points(chosen, marker, more) {
  const [x, y] = [data.x, data.y].map(axis => chosen.map(cell => axis[cell]));
  return {type: "scattergl", mode: "markers", x, y, customdata: chosen, marker: {size, ...marker}, ...more};
}

function draw(traces) {
  const hidden = {visible: false};
  const legend = {itemsizing: "constant"};
  const layout = {xaxis: hidden, yaxis: {...hidden}, margin: {l: 0, r: 0, t: 30, b: 0}, legend};
  // Zoom outlasts a change of colour; hidden groups do not.
  layout.xaxis.uirevision = layout.yaxis.uirevision = 1;
  return Plotly.react("map", traces, layout, {responsive: true});
}

function drawGroups(groups, codes) {
  const members = Map.groupBy(cells, cell => codes[cell]);
  return draw(groups.map((name, code) => {
    const color = ["", "unknown"].includes(name) ? data.grey : data.palette[code % data.palette.length];
    const hover = {meta: plain(name || "none"), hovertemplate: "%{meta}<extra></extra>"};
    return points(members.get(code) ?? [], {color}, {name: short(name || "none"), showlegend: true, ...hover});
  }));
}

function drawValues(values, title) {
  const order = cells.filter(cell => values[cell] !== null).sort((a, b) => values[a] - values[b]);
  const colorscale = [[0, "#dde2e8"], [0.4, "#56b4e9"], [1, "#1b1464"]];
  const marker = {color: order.map(cell => values[cell]), colorscale, colorbar: {title: {text: title}}};
  return draw([points(order, marker, {hovertemplate: "%{marker.color:.3g}<extra></extra>"})]);
}

function drawColumn() {
  const name = $("column").value, column = columns.get(name);
  $("gene").value = $("note").textContent = "";
  if (name === "cluster_name") {
    const names = [...new Set(data.clusters.map(cluster => cluster.name))];
    return drawGroups(names, clusterOf.map(cluster => names.indexOf(data.clusters[cluster].name)));
  }
  return column.values ? drawValues(column.values, short(name)) : drawGroups(column.groups, column.codes);
}

async function drawGene() {
  const typed = $("gene").value.trim();
  const found = [...allGenes().keys()].filter(name => name.toLowerCase().startsWith(typed.toLowerCase())).sort();
  $("matches").replaceChildren(...found.slice(0, 30).map(name => new Option(name, name)));
  $("note").textContent = found.length ? "" : "Not among this page's genes. cells.h5ad has them all.";
  const name = allGenes().has(typed) ? typed : found.find(name => name.length === typed.length);
  if (!name) return;
  const packed = Uint8Array.from(atob(allGenes().get(name)), letter => letter.charCodeAt(0));
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"));
  const levels = new Uint8Array(await new Response(stream).arrayBuffer());
  $("column").selectedIndex = -1;
  await drawValues(Array.from(levels, level => level * data.step), `${short(name)}<br>log(1 + per 10,000)`);
}

function fill(id, headings, rows) {
  $(id).replaceChildren();
  for (const fields of rows.length ? [headings, ...rows] : []) {
    const row = $(id).insertRow();
    for (const text of fields) row.appendChild(document.createElement(fields === headings ? "th" : "td")).append(text);
  }
}

function showCluster(number) {
  const cluster = data.clusters[$("cluster").selectedIndex = number];
  $("name").value = cluster.name;
  fill("quality", ["Quality", ""], cluster.quality);
  fill("markers", ["Marker", "log2 fold", "Cells", "Adjusted p"], cluster.markers);
  fill("samples", ["Sample", "Kept cells", "Of the sample"], cluster.samples);
}

function saveNames() {
  // The apostrophe keeps a spreadsheet from running a name as a formula.
  const field = text => `"${text.replace(/^(?=\s*[-=+@])/, "'").replaceAll('"', '""')}"`;
  const rows = [data.headings, ...data.clusters.map(cluster => [cluster.id, cluster.name])];
  const file = new Blob(["\ufeff", rows.map(row => row.map(field).join(",")).join("\r\n")], {type: "text/csv"});
  Object.assign(document.createElement("a"), {href: URL.createObjectURL(file), download: "names.csv"}).click();
  $("apply").hidden = false;
  isSaved = true;
}

$("column").append(...[...columns.keys()].map(name => new Option(name, name)));
$("cluster").append(...data.clusters.map(cluster => new Option(cluster.id)));
$("column").value = data.clusters.every(cluster => cluster.name === "unknown") ? "clusters" : "cluster_name";
$("column").onchange = drawColumn;
$("gene").oninput = drawGene;
$("cluster").onchange = () => showCluster($("cluster").selectedIndex);
$("name").oninput = () => {
  data.clusters[$("cluster").selectedIndex].name = $("name").value.trim() || "unknown";
  isSaved = false;
};
$("name").onchange = () => $("column").value === "cluster_name" && drawColumn();
$("save").onclick = saveNames;
addEventListener("beforeunload", event => isSaved || event.preventDefault());
showCluster(0);
drawColumn().then(map => map.on("plotly_click", event => showCluster(clusterOf[event.points[0].customdata])));
