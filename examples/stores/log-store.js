// A small durable store: rows in memory, and a log on disk with one line for each commit.
"use strict";
const fs = require("node:fs");
const path = require("node:path");

class InvalidRequest extends Error {
  constructor(code) {
    super(code);
    this.code = code;
  }
}

// Nulls come first. Strings go by code point, which `<` does not do.
function compare(a, b) {
  if (a === b) return 0;
  if (a === null || b === null) return a === null ? -1 : 1;
  if (typeof a !== "string") return a < b ? -1 : 1;
  let at = 0;
  while (a[at] === b[at]) at++;
  return (a.codePointAt(at) ?? -1) - (b.codePointAt(at) ?? -1);
}

const fold = (text) => text.replace(/[A-Z]/g, (letter) => letter.toLowerCase());

const WILDCARDS = { "%": ".*", _: "." };

function like(pattern) {
  const parts = [...fold(pattern)].map((letter) => WILDCARDS[letter] ?? RegExp.escape(letter));
  const expression = new RegExp(`^${parts.join("")}$`, "su");
  return (value) => value !== null && expression.test(fold(value));
}

const range = (holds) => (operand) => (value) => value !== null && holds(compare(value, operand));
const TESTS = {
  eq: (operand) => (value) => value === operand,
  ne: (operand) => (value) => value !== operand,
  gt: range((order) => order > 0),
  gte: range((order) => order >= 0),
  lt: range((order) => order < 0),
  lte: range((order) => order <= 0),
  in: (listed) => (value) => listed.includes(value),
  nin: (listed) => (value) => !listed.includes(value),
  like,
};

// A write is [table, id, row], with a null row for a delete. Ints are BigInts, dates ISO text.
const serialize = (writes) =>
  JSON.stringify(writes, (_, v) => (typeof v === "bigint" ? { int: String(v) } : v)) + "\n";
const parse = (line) => JSON.parse(line, (_, v) => (v?.int ? BigInt(v.int) : v));

function apply(tables, writes) {
  for (const [table, id, row] of writes) {
    const rows = tables.getOrInsertComputed(table, () => new Map());
    if (row === null) rows.delete(id);
    else rows.set(id, row);
  }
}

class Store {
  // `types` is {table: {field: type}}.
  constructor(file, types) {
    this.file = file;
    this.types = types;
    this.tables = new Map();
    const lines = fs.existsSync(file) ? fs.readFileSync(file, "utf8").split("\n") : [];
    // What follows the last newline is a commit that a crash cut short.
    for (const line of lines.slice(0, -1)) apply(this.tables, parse(line));
    this.compact();
  }

  compact() {
    const writes = [...this.tables].flatMap(([name, rows]) => [...rows].map((e) => [name, ...e]));
    const content = serialize(writes);
    const staging = `${this.file}-journal`;
    const log = fs.openSync(staging, "w");
    fs.writeFileSync(log, content);
    fs.fsyncSync(log);
    fs.renameSync(staging, this.file);
    const folder = fs.openSync(path.dirname(this.file), "r");
    fs.fsyncSync(folder);
    fs.closeSync(folder);
    if (this.log !== undefined) fs.closeSync(this.log);
    this.log = log;
    this.roomLeft = content.length + 20_000;
  }

  commit(writes) {
    if (writes.length === 0) return;
    if (this.roomLeft < 0) this.compact();
    const line = serialize(writes);
    // If this write fails halfway, the next commit starts a clean log.
    const roomAfter = this.roomLeft - line.length;
    this.roomLeft = -1;
    fs.writeFileSync(this.log, line);
    fs.fsyncSync(this.log);
    this.roomLeft = roomAfter;
    apply(this.tables, writes);
  }

  close() {
    fs.closeSync(this.log);
  }
}

class Session {
  constructor(store) {
    this.store = store;
    this.unflushed = [];
    // The writes flushed inside the open transaction, or null outside one.
    this.staged = null;
  }

  get(table, id) {
    const own = [...(this.staged ?? []), ...this.unflushed];
    const write = own.findLast((each) => each[0] === table && each[1] === id);
    return write ? write[2] : (this.store.tables.get(table)?.get(id) ?? null);
  }

  put(table, id, row) {
    if (!this.store.types[table]) throw new InvalidRequest("unknown-entity");
    this.unflushed.push([table, id, row]);
  }

  flush() {
    if (this.staged) this.staged.push(...this.unflushed);
    else this.store.commit(this.unflushed);
    this.unflushed = [];
  }

  begin() {
    this.staged = [];
  }

  commit() {
    const writes = [...this.staged, ...this.unflushed];
    this.rollback();
    this.store.commit(writes);
  }

  rollback() {
    this.staged = null;
    this.unflushed = [];
  }

  matching(table, where) {
    const tests = where.map(({ field, op, value }) => {
      const type = this.store.types[table][field];
      if (!type) throw new InvalidRequest("unknown-field");
      if (op === "like" && type !== "string") throw new InvalidRequest("invalid-query");
      const holds = TESTS[op](value);
      return (row) => holds(row[field]);
    });
    const visible = new Map([[table, new Map(this.store.tables.get(table))]]);
    apply(visible, this.staged ?? []);
    return [...visible.get(table).values()].filter((row) => tests.every((test) => test(row)));
  }

  find(table, where, orderBy, limit, offset) {
    if (limit < 0 || offset < 0) throw new InvalidRequest("invalid-query");
    const rows = this.matching(table, where).sort((a, b) => {
      for (const { field, direction } of orderBy) {
        const order = compare(a[field], b[field]);
        if (order) return direction === "asc" ? order : -order;
      }
      return compare(a.id, b.id);
    });
    return rows.slice(offset ?? 0).slice(0, limit ?? Infinity);
  }
}

module.exports = { InvalidRequest, Session, Store };
