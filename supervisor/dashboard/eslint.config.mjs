import js from "../../build/tools/js/node_modules/@eslint/js/src/index.js";

const MARKUP_SINKS = ["innerHTML", "outerHTML", "insertAdjacentHTML"];

export default [
  js.configs.recommended,
  {
    rules: {
      // tsc knows the browser's names.
      "no-undef": "off",
      eqeqeq: "error",
      "no-eval": "error",
      "no-var": "error",
      "prefer-const": ["error", { destructuring: "all" }],
      "no-restricted-properties": [
        "error",
        ...MARKUP_SINKS.map((property) => ({
          property,
          message: "Build nodes with h() of dom.js.",
        })),
      ],
    },
  },
  { files: ["**/text.js"], rules: { "no-control-regex": "off" } },
];
