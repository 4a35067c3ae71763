// Draws the figures that the server sends. No amount is parsed or converted here.
(() => {
  const CONFIG = { displayModeBar: false, displaylogo: false, showSendToCloud: false };
  const ROW_PIXELS = 56; // what the server's thicknesses are meant for
  const drawn = new WeakMap();

  function read(text) {
    const style = getComputedStyle(document.documentElement);
    return JSON.parse(text, (key, value) => {
      const token = /color|family/.test(key) && /^var\((--[a-z]+)\)$/.exec(value);
      return token ? style.getPropertyValue(token[1]).trim() : value;
    });
  }

  // Rows are taller on a phone; the marks keep their thickness.
  function fitToRows(figure, height) {
    const scale = (ROW_PIXELS * figure.rows) / (height - figure.layout.margin.b);
    const squeeze = (y) => (y === null ? y : Math.round(y) + (y - Math.round(y)) * scale);
    for (const trace of figure.data) {
      trace.y = trace.y.map(squeeze);
      for (const size of ["width", "offset"]) if (size in trace) trace[size] *= scale;
    }
  }

  function draw() {
    for (const chart of document.querySelectorAll("[data-figure]")) {
      const text = document.getElementById(chart.dataset.figure).textContent;
      const { clientWidth: width, clientHeight: height } = chart;
      const state = [text, width, height, document.documentElement.dataset.theme].join();
      if (drawn.get(chart) === state) continue;
      drawn.set(chart, state);
      const figure = read(text);
      if (figure.rows) fitToRows(figure, height);
      Plotly.react(chart, figure.data, { ...figure.layout, width, height }, CONFIG);
    }
  }

  draw();
  addEventListener("resize", draw);
  for (const name of ["htmx:afterSwap", "themechange"]) document.addEventListener(name, draw);
})();
