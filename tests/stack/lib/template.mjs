// template.yaml as CloudFormation would create it, for given parameter values.

import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { root } from "./workspace.mjs";

/** The template after its transforms, with parameters and conditions still open. */
export const transformed = JSON.parse(
  execFileSync("python3", [join(root, "tests/stack/lib/transform.py"), join(root, "template.yaml")], {
    encoding: "utf8",
    env: { ...process.env, AWS_DEFAULT_REGION: "us-east-1" },
  }),
);

/**
 * The resources, with parameters and conditions settled. A reference to a resource becomes `${Name}` or
 * `${Name.Attribute}`, as in `Fn::Sub`.
 * @param {Record<string, string>} [overrides]
 * @returns {Record<string, { Type: string, Properties: any, [attribute: string]: any }>}
 */
export function resources(overrides = {}) {
  /** @param {string} name */
  function ref(name) {
    if (name === "AWS::NoValue") return undefined;
    return overrides[name] ?? transformed.Parameters[name]?.Default ?? `\${${name}}`;
  }

  /** @param {string} name */
  const holds = (name) => settle(transformed.Conditions[name]);

  /** @type {Record<string, (argument: any) => any>} */
  const intrinsics = {
    Ref: ref,
    Condition: holds,
    "Fn::And": (conditions) => conditions.every(settle),
    "Fn::Not": ([condition]) => !settle(condition),
    "Fn::Equals": ([left, right]) => String(settle(left)) === String(settle(right)),
    "Fn::If": ([condition, yes, no]) => settle(holds(condition) ? yes : no),
    "Fn::GetAtt": (path) => ref(path.join(".")),
    "Fn::Join": ([separator, parts]) => settle(parts).join(separator),
    "Fn::Sub": (argument) => {
      const [text, bound = {}] = [argument].flat();
      return String(text).replace(/\$\{(.+?)\}/g, (_, name) => settle(bound[name] ?? { Ref: name }));
    },
  };

  /** @type {(node: any) => any} */
  function settle(node) {
    if (Array.isArray(node)) return node.map(settle);
    if (typeof node !== "object") return node;
    const entries = Object.entries(node);
    if (entries.length === 1 && entries[0][0] in intrinsics) return intrinsics[entries[0][0]](entries[0][1]);
    return Object.fromEntries(entries.map(([key, value]) => [key, settle(value)]));
  }

  const created = Object.entries(transformed.Resources).filter(([, { Condition }]) => !Condition || holds(Condition));
  return settle(Object.fromEntries(created));
}
