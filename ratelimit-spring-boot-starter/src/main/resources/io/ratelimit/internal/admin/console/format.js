// Formats and parses numbers, times and policies.

const NUMBER_FORMAT = new Intl.NumberFormat();
const TIME_FORMAT = new Intl.DateTimeFormat(undefined, {dateStyle: 'medium', timeStyle: 'medium'});
const GROUP_SEPARATOR = NUMBER_FORMAT.formatToParts(1e6).find(part => part.type === 'group')?.value;

/** @param {number} value */
const formatNumber = value => NUMBER_FORMAT.format(value);

/** @type {(value: number, noun: string) => string} */
const formatCount = (value, noun) => `${formatNumber(value)} ${noun}${value === 1 ? '' : 's'}`;

/** @param {string | number} instant */
const formatTime = instant => TIME_FORMAT.format(new Date(instant));

/** @param {string} constant */
const formatConstant = constant => constant.toLowerCase().replaceAll('_', ' ');

/** @param {string | undefined} window */
const formatWindow = window => window === 'lifetime' ? 'in total' : window ? `per ${window}` : 'at a time';

/** @type {(limit: number | undefined, window: string | undefined) => string} */
const formatQuota = (limit, window) =>
  limit === undefined ? 'no fixed limit' : `${formatNumber(limit)} ${formatWindow(window)}`;

/** @param {number[]} values */
const sumValues = values => values.reduce((total, value) => total + value, 0);

/**
 * Removes the separators from a number in groups of three digits, such as 1,000. The server validates any other text.
 * @param {string} text
 */
function removeGrouping(text) {
  const separator = text.trim().match(/^[1-9]\d{0,2}(\D)\d{3}(?:\1\d{3})*$/)?.[1];
  return separator && (separator === GROUP_SEPARATOR || /[,\s']/.test(separator)) ? text.trim().replaceAll(separator, '') : text.trim();
}

/** @param {Policy} policy */
function formatPolicy(policy) {
  return [
    policy.entry && 'listed',
    policy.limit === 0 ? 'blocked' : policy.limit && `limit ${formatNumber(policy.limit)}`,
    policy.window && `window ${policy.window}`,
    policy.burst && `burst ${formatNumber(policy.burst)}`,
    policy.mode && `mode ${formatConstant(policy.mode)}`,
    policy.expiresAt && `until ${formatTime(policy.expiresAt)}`,
  ].filter(Boolean).join(', ');
}
