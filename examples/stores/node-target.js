// The adapter between soakd and log-store.js:
//   soakd run --target 'exec:node examples/stores/node-target.js'
"use strict";
const { InvalidRequest, Session, Store } = require("./log-store.js");

let store;
const forks = new Map();

// Ints travel as decimal text, in both directions.
function decode(table, field, value) {
  if (Array.isArray(value)) return value.map((item) => decode(table, field, item));
  return store.types[table][field] === "int" && value !== null ? BigInt(value) : value;
}
const decodeRow = (table, row) =>
  Object.fromEntries(Object.entries(row).map(([field, v]) => [field, decode(table, field, v)]));
const decodeWhere = ({ table, where }) =>
  where.map((c) => (c.op === "like" ? c : { ...c, value: decode(table, c.field, c.value) }));
const encode = (reply) => JSON.stringify(reply, (_, v) => (typeof v === "bigint" ? String(v) : v));

const find = (fork, request, limit = request.limit) =>
  fork.find(request.table, decodeWhere(request), request.order_by, limit, request.offset);
const count = (fork, request) => fork.matching(request.table, decodeWhere(request)).length;

const OPERATIONS = {
  open(_, { tables, database_path }) {
    const types = ({ fields }) => Object.fromEntries(fields.map((f) => [f.name, f.type]));
    store = new Store(database_path, Object.fromEntries(tables.map((t) => [t.name, types(t)])));
    return { lacks: [] };
  },
  insert: (fork, { table, row }) => fork.put(table, row.id, decodeRow(table, row)),
  update(fork, { table, row_id, changes }) {
    const before = fork.get(table, row_id);
    if (before) fork.put(table, row_id, { ...before, ...decodeRow(table, changes) });
    return before;
  },
  delete(fork, { table, row_id }) {
    const before = fork.get(table, row_id);
    if (before) fork.put(table, row_id, null);
    return before;
  },
  flush: (fork) => fork.flush(),
  begin: (fork) => fork.begin(),
  commit: (fork) => fork.commit(),
  rollback: (fork) => fork.rollback(),
  find,
  find_one: (fork, request) => find(fork, request, 1)[0] ?? null,
  count,
  find_and_count: (fork, request) => ({ rows: find(fork, request), count: count(fork, request) }),
  insert_foreign: (fork) => fork.put("not_a_table", "x", {}),
  close_fork: (_, request) => void forks.delete(request.fork),
  close: () => store.close(),
};

async function answer(request) {
  const fork = request.fork && forks.getOrInsertComputed(request.fork, () => new Session(store));
  try {
    return { result: await OPERATIONS[request.op](fork, request) };
  } catch (error) {
    return error instanceof InvalidRequest ? { rejected: error.code } : { error: String(error) };
  }
}

// Requests are not queued behind each other: one fork may have to wait for another.
require("node:readline")
  .createInterface({ input: process.stdin })
  .on("line", async (line) => {
    const request = JSON.parse(line);
    process.stdout.write(encode({ id: request.id, ...(await answer(request)) }) + "\n");
  });
