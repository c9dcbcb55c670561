import js from '@eslint/js';

export default [
  js.configs.recommended,
  {
    languageOptions: {sourceType: 'script'},
    rules: {
      // The scripts are concatenated and share one scope, so TypeScript checks the references between files instead.
      'no-undef': 'off',
      'no-unused-vars': ['error', {vars: 'local'}],
      'eqeqeq': 'error',
      'no-var': 'error',
      'prefer-const': 'error',
      'max-lines-per-function': ['error', 70],
      'no-restricted-properties': ['error', {property: 'innerHTML'}, {property: 'outerHTML'}, {property: 'insertAdjacentHTML'}],
    },
  },
];
