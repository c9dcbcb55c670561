// The page that shows and edits the allowlist and the denylist.

/** @typedef {{name: string, title: string, noun: string, effect: string}} ListKind */

/** @type {ListKind[]} */
const LIST_KINDS = [
  {name: '_denylist', title: 'Denylist', noun: 'denylist', effect: 'gets a 403 on every path'},
  {name: '_allowlist', title: 'Allowlist', noun: 'allowlist', effect: 'is not counted by any rate limit or quota'},
];

/** @type {(kind: ListKind, policy: Policy) => HTMLElement} */
const renderListEntry = ({name, noun}, {entry = '', expiresAt, reason, updatedBy}) => createElement('li', {},
  createBlock('',
    createCode(entry),
    createDetail(`Added by ${updatedBy}, ${expiresAt ? `until ${formatTime(expiresAt)}` : 'permanently'}`,
      reason && [': ', createElement('q', {}, reason)])),
  createActionButton({
    label: 'Remove',
    name: `${name} ${entry}`,
    question: `Remove ${entry} from the ${noun}?`,
    effect: 'The entry is removed on every instance.',
    write: fields => writeJson('DELETE', [name], {entry, ...fields}),
    describeResult: () => `${entry} is removed from the ${noun}.`,
  }));

/** @param {ListKind} kind */
function createListSection(kind) {
  const {name, title, noun, effect} = kind;
  const searchInput = createElement('input', {name: `${noun}-search`, autocomplete: 'off'});
  const loader = createLoader(async () => {
    /** @type {{configuredEntries: string[], entries: Policy[], nextCursor?: string}} */
    const {configuredEntries, entries, nextCursor} = await readJson([name], {entry: searchInput.value.trim()});
    return configuredEntries.length + entries.length === 0 ? createPlaceholder('There is no such entry.') : [
      createElement('ul', {className: 'changes'},
        entries.map(policy => renderListEntry(kind, policy)),
        configuredEntries.map(entry => createElement('li', {}, createBlock('', createCode(entry), createDetail('From the configuration'))))),
      nextCursor && createDetail(`These are the newest ${formatNumber(entries.length)} entries. Search for any other entry.`),
    ];
  });
  const addButton = createActionButton({
    label: `Add to the ${noun}`,
    question: `Add an entry to the ${noun}?`,
    effect: `A caller that matches the entry ${effect}, on every instance.`,
    inputs: [['entry', 'Address, CIDR block or user:name', ''], ['ttl', 'Duration, such as 1h (optional)', '']],
    write: fields => writeJson('POST', [name], fields),
    describeResult: ({entry}) => `${entry} is on the ${noun}.`,
  });
  const searchForm = createForm('row', () => loader.load(),
    createField('Entry', searchInput), createElement('button', {}, `Search the ${noun}`), addButton);
  return {card: createCard(title, createParagraph(`A caller on this list ${effect}.`), searchForm, loader.element), loader};
}

/** @returns {Page} */
function createListsPage() {
  const sections = LIST_KINDS.map(createListSection);
  return {content: [createTitle('Lists'), sections.map(section => section.card)], refreshed: sections.map(section => section.loader)};
}
