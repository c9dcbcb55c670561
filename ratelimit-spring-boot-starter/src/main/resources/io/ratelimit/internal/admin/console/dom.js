// DOM helpers. Strings are always inserted as text nodes, so a key, name or reason cannot inject HTML.

/** @typedef {Node | string | number | false | null | undefined} Child */
/** @typedef {Child | (Child | (Child | Child[])[])[]} Content */

/** A part of a page that loads its own data. @typedef {{element: HTMLElement, load: () => Promise<void>}} Loader */

/**
 * Creates an element. Children that are false, null, undefined or empty strings are skipped.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {NoInfer<Partial<HTMLElementTagNameMap[Tag]>>} properties
 * @param {...Content} children
 */
function createElement(tag, properties, ...children) {
  const element = document.createElement(tag);
  Object.assign(element, properties);
  element.append(...flattenContent(children));
  return element;
}

/** @param {Content[]} content */
function flattenContent(content) {
  return content.flat(3).filter(child => child || child === 0).map(child => child instanceof Node ? child : String(child));
}

/** @param {string} selector */
const getElement = selector => /** @type {HTMLElement} */ (document.querySelector(selector));

/**
 * Replaces the children of `element` and restores the focus. The focus moves to the new control with the same `href`
 * or `name`; if several controls match, it moves to the control at the same index.
 * @param {HTMLElement} element
 * @param {...Content} children
 */
function replaceContent(element, ...children) {
  /** @param {Element | null} control */
  const getTarget = control => control?.getAttribute('href') ?? control?.getAttribute('name');
  const focusedTarget = getTarget(document.activeElement);
  const listMatches = () => [...element.querySelectorAll('a, button')].filter(control => getTarget(control) === focusedTarget);
  const focusedIndex = listMatches().findIndex(control => control === document.activeElement);
  element.replaceChildren(...flattenContent(children));
  const matches = listMatches();
  const replacement = matches[Math.min(focusedIndex, matches.length - 1)];
  if (replacement instanceof HTMLElement) replacement.focus({preventScroll: true});
}

/**
 * Creates a loader that shows the result of `render`, or its error. Results of superseded loads are discarded.
 * @param {() => Promise<Content>} render
 * @returns {Loader}
 */
function createLoader(render) {
  const errorArea = createBlock('');
  const contentArea = createBlock('', createPlaceholder('Loading…'));
  let loadCount = 0;
  let hasContent = false;
  async function load() {
    const loadIndex = ++loadCount;
    try {
      const content = await render();
      if (loadIndex !== loadCount) return;
      replaceContent(contentArea, content);
      replaceContent(errorArea);
      hasContent = true;
    } catch (error) {
      if (loadIndex !== loadCount) return;
      // Clear the previous content after a 400 response, because it could be mistaken for the new input's result.
      hasContent &&= !(error instanceof RequestError && error.status === 400);
      replaceContent(errorArea, createError(getMessage(error) + (hasContent ? ' What follows is from before.' : '')));
      if (!hasContent) replaceContent(contentArea);
    }
  }
  return {element: createBlock('', errorArea, contentArea), load};
}

/** @param {unknown} error */
const getMessage = error => error instanceof Error ? error.message : String(error);

/** @type {(className: string, ...children: Content[]) => HTMLElement} */
const createBlock = (className, ...children) => createElement('div', {className}, ...children);

/** @type {(...children: Content[]) => HTMLElement} */
const createParagraph = (...children) => createElement('p', {}, ...children);

/** @type {(...children: Content[]) => HTMLElement} */
const createDetail = (...children) => createElement('small', {}, ...children);

/** @type {(text: string) => HTMLElement} */
const createCode = text => createElement('code', {}, text);

/** @type {(text: string, className?: string) => HTMLElement} */
const createStrong = (text, className = '') => createElement('strong', {className}, text);

/** @type {(text: string) => HTMLElement} */
const createPlaceholder = text => createElement('p', {className: 'empty'}, text);

/** @type {(text: string | undefined) => Child} */
const createNotice = text => text && createElement('p', {className: 'notice'}, text);

/** @type {(...children: Content[]) => HTMLElement} */
const createError = (...children) => createElement('p', {className: 'notice error', role: 'alert'}, ...children);

/** @type {(text: string, className?: string) => HTMLElement} */
const createBadge = (text, className = 'soft') => createElement('span', {className: `badge ${className}`}, text);

/** @type {(label: string, control: HTMLElement) => HTMLElement} */
const createField = (label, control) => createElement('label', {}, label, control);

/** @type {(text: string) => HTMLElement} */
const createTitle = text => createElement('h1', {tabIndex: -1}, text);

/** @type {(heading: Content, ...children: Content[]) => HTMLElement} */
const createCard = (heading, ...children) => createElement('section', {}, createElement('h2', {}, heading), ...children);

/** @type {(label: string, value: string, detail?: string, className?: string) => HTMLElement} */
const createTile = (label, value, detail, className) =>
  createBlock('tile', createDetail(label), createStrong(value, className), createDetail(detail));

/** @type {(text: Child, ...route: string[]) => HTMLElement} */
const createLink = (text, ...route) => createElement('a', {href: formatRoute(...route)}, text);

/** @param {...string} segments */
const formatRoute = (...segments) => '#/' + segments.map(encodeURIComponent).join('/');

/**
 * @param {string} className
 * @param {[heading: string, className?: string][]} columns
 * @param {Content[][]} rows
 */
function createTable(className, columns, rows) {
  const headings = columns.map(([heading, columnClass = '']) => createElement('th', {className: columnClass, scope: 'col'}, heading));
  /** @type {(cell: Content, index: number) => HTMLElement} */
  const createCell = (cell, index) => createElement('td', {className: columns[index][1] ?? ''}, cell);
  return createElement('table', {className},
    createElement('thead', {}, createElement('tr', {}, headings)),
    createElement('tbody', {}, rows.map(cells => createElement('tr', {}, cells.map(createCell)))));
}

/**
 * @param {string} className
 * @param {() => unknown} submit
 * @param {...Content} children
 */
function createForm(className, submit, ...children) {
  const form = createElement('form', {className}, ...children);
  form.addEventListener('submit', event => {
    event.preventDefault();
    submit();
  });
  return form;
}
