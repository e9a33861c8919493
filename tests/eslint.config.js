// Paths are from the repository's root, where tests/run starts ESLint.
import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["**/target"] },
  js.configs.recommended,
  { files: ["tests/**"], languageOptions: { globals: globals.node } },
  { files: ["functions/**"], languageOptions: { globals: globals.browser } },
];
