// Prints the schemas that zod and TypeBox emit, each with sample values
// and the library's own verdict on them.
import * as z from "zod";
import * as z3 from "zod/v3";
import { zodToJsonSchema } from "zod-to-json-schema";
import { Type as Box0 } from "@sinclair/typebox";
import { Value as Value0 } from "@sinclair/typebox/value";
import Box1 from "typebox";
import Value1 from "typebox/value";

const samples = [
  null, true, 0, 7, -1, 19.99, 0.005, 2 ** 53, "", "a", "ab", "AB", "a-1", "a_b", "a b", "a\u00a0b", "a\rb", "a\n", "é", "😀", "abab", "Passw0rd!",
  "a@example.com", "a..b@example.com", "https://example.com/a?b=c", "example.com", "-example.com", "192.0.2.1", "192.0.2.0/24", "::1",
  "7d1c3a52-9f0e-4b7a-8c55-2e6f1a9b0d34", "01ARZ3NDEKTSV4RRFFQ69G5FAV", "+14155550100", "YWJj", "YQ==", "00:1A:2B:3C:4D:5E",
  "2030-01-02", "2030-02-30", "2030-01-02T03:04:05Z", "2030-01-02T03:04:05.678+01:00", "2030-01-02T03:04:05", "03:04:05",
  "P1D", "PT1.5S", "P1W", "P1W1D", "PT",
  [], ["a"], ["a", 1], ["a", 1, 2], [1, "a"], {}, { a: "x" }, { a: 1 }, { a: null }, { a: "x", b: 1 }, { a: "x", b: 1, c: 2 }, { 7: 1 },
  { kind: "card", pan: "1" }, { kind: "iban", pan: "1" }, { kids: [{ kids: [] }] }, { kids: [1] },
  { from: { a: "x" }, to: { a: "y" } }, { from: { a: "x" }, to: { a: 1 } },
];

const regexes = {
  lookahead: /^(?=.*[A-Z])(?=.*\d).{8,}$/, lookbehind: /(?<!a)b/, backreference: /^(..)\1$/, named: /^(?<x>ab)\k<x>$/,
  letters: /^\p{Letter}+$/u, script: /^\p{Script=Latin}$/u, noSpace: /^\S+$/, dot: /^.+$/, escapes: /^a[\-\_]\w$/, looseEscapes: /^(?!b)a\_\w$/,
  unit: /^\u00e9$/, astral: /^\u{1F600}$/u, pair: /^\ud83d\ude00$/, anything: /^[^]{2}$/u, long: /^.{1,2048}$/,
};

// What both versions of zod have.
function common(z) {
  const address = z.strictObject({ a: z.string() });
  const tree = z.strictObject({ kids: z.array(z.lazy(() => tree)) });
  return {
    ...Object.fromEntries(Object.entries(regexes).map(([name, regex]) => [name, z.string().regex(regex)])),
    email: z.string().email(), uuid: z.string().uuid(), date: z.string().date(), instant: z.string().datetime({ offset: true }),
    money: z.number().positive().multipleOf(0.01).max(100), prefix: z.string().startsWith("a-"), choice: z.enum(["a", "ab"]),
    tuple: z.tuple([z.string(), z.number()]), rest: z.tuple([z.string()]).rest(z.number()), map: z.record(z.string(), z.number()),
    nullable: z.strictObject({ a: z.string().nullable() }), twice: z.strictObject({ from: address, to: address }), tree,
    tagged: z.discriminatedUnion("kind", [z.strictObject({ kind: z.literal("card"), pan: z.string() }), z.strictObject({ kind: z.literal("iban") })]),
  };
}

const zod4 = {
  ...common(z),
  ...Object.fromEntries("emoji hostname ipv4 ipv6 cidrv4 ulid nanoid cuid2 e164 base64 base64url hex mac int json".split(" ").map((name) => [name, z[name]()])),
  duration: z.iso.duration(), time: z.iso.time(), local: z.iso.datetime({ local: true }), template: z.templateLiteral(["a-", z.number()]),
};

function box(Type) {
  const address = Type.Object({ a: Type.String() }, { $id: "Address" });
  const kids = (self) => Type.Object({ kids: Type.Array(self) });
  return {
    lookahead: Type.String({ pattern: regexes.lookahead.source }), template: Type.TemplateLiteral("a-${number}"),
    tuple: Type.Tuple([Type.String(), Type.Number()]), empty: Type.Tuple([]), map: Type.Record(Type.String(), Type.String()),
    choice: Type.Enum({ A: "a", B: "ab" }), nullable: Type.Union([Type.Integer(), Type.Null()]), never: Type.Object({ a: Type.Optional(Type.Never()) }),
    twice: Type.Object({ from: address, to: address }),
    both: Type.Intersect([address, Type.Object({ b: Type.Number() })], { unevaluatedProperties: false }),
    tree: Type.Cyclic ? Type.Cyclic({ Tree: kids(Type.Ref("Tree")) }, "Tree") : Type.Recursive(kids),
  };
}

const cases = [];
function add(library, types, emit, accepts) {
  for (const [name, type] of Object.entries(types)) {
    cases.push({
      name: `${library}/${name}`, schema: emit(type),
      valid: samples.filter((sample) => accepts(type, sample)), invalid: samples.filter((sample) => !accepts(type, sample)),
    });
  }
}

const parses = (type, sample) => type.safeParse(sample).success;
for (const target of ["draft-2020-12", "draft-07"]) {
  add(`zod 4 ${target}`, zod4, (type) => z.toJSONSchema(type, { target }), parses);
}
add("zod 4 openapi", { nullable: zod4.nullable }, (type) => z.toJSONSchema(type, { target: "openapi-3.0" }), parses);
add("zod 3", common(z3), (type) => zodToJsonSchema(type), parses);
// This version throws when it checks null against an intersection.
add("TypeBox 0", box(Box0), (type) => type, (type, sample) => (sample !== null || !type.allOf) && Value0.Check(type, sample));
add("TypeBox 1", box(Box1), (type) => type, Value1.Check);
console.log(JSON.stringify(cases));
