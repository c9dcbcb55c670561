// Renders the per-minute chart of the last hour and the histogram of peak usage.

/** @type {[name: keyof MinuteSeries, label: string][]} */
const SERIES = [['allowed', 'allowed'], ['shadow', 'would be rejected'], ['refused', 'rejected']];
const MINUTE_COUNT = 60;

/** @type {MinuteSeries} */
const EMPTY_SERIES = {allowed: [], refused: [], shadow: []};

/** @type {(cluster: ClusterView, name: string) => MinuteSeries} */
const getSeries = (cluster, name) => Object.hasOwn(cluster.limits, name) ? cluster.limits[name] : EMPTY_SERIES;

/**
 * @param {string} tag
 * @param {Record<string, string>} attributes
 * @param {...Node} children
 */
function createSvgElement(tag, attributes, ...children) {
  const element = document.createElementNS('http://www.w3.org/2000/svg', tag);
  Object.entries(attributes).forEach(([name, value]) => element.setAttribute(name, value));
  element.append(...children);
  return element;
}

/** @param {MinuteSeries} hour */
const findPeak = hour => Math.max(0, ...hour.allowed.map((calls, minute) => calls + hour.shadow[minute] + hour.refused[minute]));

/**
 * Draws a stacked bar for each minute. A minimum height keeps a single call visible.
 * @param {MinuteSeries} hour
 */
function renderBars(hour) {
  const peak = findPeak(hour);
  const tops = Array(MINUTE_COUNT).fill(100);
  const paths = SERIES.map(([name]) => {
    const outline = hour[name].map((calls, minute) => {
      if (calls === 0) return '';
      const height = Math.max(2, 94 * calls / peak);
      tops[minute] -= height;
      return `M${minute} ${tops[minute].toFixed(1)}h.8v${height.toFixed(1)}h-.8z`;
    });
    return createSvgElement('path', {class: name, d: outline.join('')});
  });
  const summary = SERIES.map(([name, label]) => `${formatNumber(sumValues(hour[name]))} ${label}`).join(', ');
  return createSvgElement('svg', {viewBox: `0 0 ${MINUTE_COUNT} 100`, preserveAspectRatio: 'none', role: 'img', 'aria-label': summary}, ...paths);
}

/** @param {MinuteSeries} hour */
function renderHourChart(hour) {
  if (findPeak(hour) === 0) return createPlaceholder('No calls in the last hour.');
  const legend = SERIES
    .filter(([name]) => name !== 'shadow' || sumValues(hour.shadow) > 0)
    .map(([name, label]) => [createElement('span', {className: `legend ${name}`}, `${formatNumber(sumValues(hour[name]))} ${label}`), ' ']);
  return [
    createBlock('axis', createElement('span', {}, `Peak: ${formatNumber(findPeak(hour))} a minute`), createElement('span', {}, legend)),
    renderBars(hour),
    createBlock('axis', ['60 min ago', '30 min ago', 'Now'].map(text => createElement('span', {}, text))),
  ];
}

/**
 * Renders the histogram, and highlights each bar whose entire range is above `limit`.
 * @param {HistogramBar[]} bars
 * @param {number} limit
 */
function renderHistogram(bars, limit) {
  const maxCallers = Math.max(...bars.map(bar => bar.callers));
  const rows = bars.slice(bars.findIndex(bar => bar.callers > 0)).map(({from, to, callers}) => {
    const bar = createBlock(from > limit ? 'bar over' : 'bar');
    bar.style.width = callers ? `max(2px, ${100 * callers / maxCallers}%)` : '0';
    return [from === to ? formatNumber(to) : `${formatNumber(from)}–${formatNumber(to)}`, bar, formatNumber(callers)];
  });
  return createTable('histogram', [['Permits', 'number'], [''], ['Callers', 'number']], rows);
}
