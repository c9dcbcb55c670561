// Confirms a write in a dialog, and reports its result.

const RESULT_TIMEOUT_MILLIS = 15_000;

/** @typedef {[name: string, label: string, value: string | number]} DialogInput */

/**
 * @typedef {object} Action
 * @property {string} label
 * @property {string} [name] distinguishes buttons that have the same label
 * @property {string} question the confirmation text, which names the affected limit and caller
 * @property {string} effect
 * @property {DialogInput[]} [inputs]
 * @property {(fields: Record<string, string>) => Promise<WriteResult>} write
 * @property {(result: WriteResult) => string | Promise<string>} describeResult
 */

/** @param {Action} action */
function createActionButton(action) {
  const reason = getReadOnlyReason();
  const properties = {name: action.name ?? action.label, disabled: Boolean(reason), title: reason};
  return createElement('button', {type: 'button', ...properties, onclick: () => openDialog(action)}, action.label);
}

/** @param {Action} action */
function openDialog({label, question, effect, inputs = [], write, describeResult}) {
  const controls = [...inputs, ['reason', 'Reason (optional)', '']].map(([name, text, value]) =>
    createField(text, createElement('input', {name, value: String(value), required: !text.endsWith('(optional)'), autocomplete: 'off'})));
  const errorArea = createBlock('');
  const confirmButton = createElement('button', {className: 'primary'}, label);
  const cancelButton = createElement('button', {type: 'button', onclick: () => dialog.close()}, 'Cancel');
  const form = createForm('stack', submit,
    createElement('h2', {}, question), createParagraph(effect), controls, errorArea, createBlock('row', cancelButton, confirmButton));
  const dialog = createElement('dialog', {ariaLabel: question, onclose: () => dialog.remove()}, form);
  clearResult();
  document.body.append(dialog);
  dialog.showModal();

  async function submit() {
    confirmButton.disabled = true;
    cancelButton.textContent = 'Close';
    replaceContent(errorArea, createDetail('Saving. Closing this dialog does not cancel that.'));
    try {
      const result = await write(Object.fromEntries([...form.querySelectorAll('input')].map(input => [input.name, input.value])));
      showResult([await describeResult(result), result.note, result.historyNote].filter(Boolean).join(' '));
      dialog.close();
      refreshPage();
    } catch (error) {
      const message = replaceFieldNames(getMessage(error), inputs);
      // The operator may have closed the dialog, or left the page, while the write was in progress.
      if (dialog.open) replaceContent(errorArea, createError(message));
      else replaceContent(getElement('#outcome'), createError(`“${question}” failed: ${message}`));
      confirmButton.disabled = false;
      cancelButton.textContent = 'Cancel';
    }
  }
}

/**
 * Replaces the JSON field name at the start of the server's `message` with the label of the matching input.
 * @param {string} message
 * @param {DialogInput[]} inputs
 */
function replaceFieldNames(message, inputs) {
  const input = inputs.find(([name]) => message.startsWith(`${name} `));
  return input ? `“${input[1]}”${message.slice(input[0].length)}` : message;
}

/** @param {string} text */
function showResult(text) {
  const banner = createElement('p', {className: 'notice done'}, text);
  replaceContent(getElement('#outcome'), banner);
  setTimeout(() => banner.remove(), RESULT_TIMEOUT_MILLIS);
}

function clearResult() {
  replaceContent(getElement('#outcome'));
}

/** @param {Policy[]} overrides */
function describeReplacedOverride(overrides) {
  const temporary = overrides.find(policy => policy.expiresAt);
  return temporary ? ` This replaces the temporary override (${formatPolicy(temporary)}), which an undo brings back.` : '';
}
