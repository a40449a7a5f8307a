// The figures' toolbar. Its buttons are named one by one, since the default one can upload a chart.
async function saveFigure(figure) {
  // A long legend scrolls on the page, and would be cut off in the picture.
  const legend = figure.data.filter(trace => trace.name && trace.showlegend !== false).length;
  const size = {width: Math.max(figure.clientWidth, 900), height: Math.max(figure.clientHeight, 21 * legend + 160)};
  if (window.self === window.top) return Plotly.downloadImage(figure, {format: "svg", filename: "figure", ...size});
  // A frame such as MLflow's forbids downloads.
  const picture = Object.assign(new Image(), {src: await Plotly.toImage(figure, {format: "svg", ...size})});
  const dialog = document.body.appendChild(document.createElement("dialog"));
  dialog.append("Right-click the picture to save it, and click to close it.", picture);
  dialog.onclick = () => dialog.remove();
  dialog.showModal();
}
Plotly.setPlotConfig({
  displaylogo: false,
  modeBarButtons: [[{name: "Save as SVG", icon: Plotly.Icons.camera, click: saveFigure}, "zoom2d", "pan2d", "resetScale2d"]],
});
