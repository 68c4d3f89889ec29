// node node_stacks.js MODE [MILLISECONDS]. Tests find lines by the comments that end them.
'use strict';
const fs = require('fs');
const vm = require('vm');

const [mode, limit = Infinity] = process.argv.slice(2);
const ready = () => fs.writeSync(1, 'ready\n');
const waitForInput = () => fs.readSync(0, Buffer.alloc(1)); // at:read
const startTime = process.cpuUsage();
let sink = 0;

function hasTime() {
  if (limit === Infinity) return true;
  const used = process.cpuUsage(startTime);
  return (used.user + used.system) / 1000 < limit;
}

function spin(count) {
  let value = 1;
  for (let i = 0; i < count; i++) value = (Math.imul(value, 75) + i) & 0xffff; // at:spin
  return value;
}

// Inlined copies of a loop differ in speed, by a tenth under an emulator. For a split of exactly
// 3:1 all four calls must run the same code, and V8 inlines nothing through a proxy.
const work = mode === 'inlined' ? spin : new Proxy(spin, {});

function heavy(count) {
  return work(count) + work(count) + work(count); // at:heavy
}

function light(count) {
  return work(count) + 1; // at:light
}

class Mixer {
  mix(count) {
    sink ^= heavy(count); // at:mix-heavy
    sink ^= light(count); // at:mix-light
  }
}

// Its loop is replaced on the stack, and mix(), heavy() and light() are inlined into that.
function outer(rounds) {
  const mixer = new Mixer();
  for (let round = 0; round < rounds || hasTime(); round++) {
    for (let i = 0; i < 400; i++) mixer.mix(1000 + i % 97); // at:outer
    if (round === rounds - 1) ready();
  }
}

function split() {
  [10].forEach(function viaBuiltin(rounds) {
    outer(rounds); // at:viaBuiltin
  });
}

const holder = {};
holder.assigned = function () {
  JSON.parse('1', () => { // at:parse
    new Größe().待つ(); // at:arrow
  });
};

class Größe {
  待つ() {
    ready();
    waitForInput(); // at:wait
  }
}

function descend(depth, then) {
  return depth ? descend(depth - 1, then) + 1 : then();
}

// Thirty different functions, each called by the next.
function deep() {
  const names = Array.from({ length: 30 }, (_, i) => `deep${i}`);
  const source = names.map((name, i) => `function ${name}(n) { return ${
    i ? names[i - 1] : 'spin'}(n) + 1; }`).join('\n');
  const top = new Function('spin', `${source}\nreturn deep29;`)(spin);
  for (let i = 0; i < 100000; i++) top(1);
  ready();
  for (;;) top(100000);
}

// Functions of one size come and go. Only the even ones take any time in spin().
function churn() {
  for (let number = 0; hasTime(); number++) {
    const source = `${'\n'.repeat(number % 50)}(function made_${number}(spin, n) {` +
      ` return (function inner_${number}() { return spin(n) + 1; })(); })`;
    const made = vm.runInThisContext(source, { filename: `made_${number}.js` });
    const work = number % 2 ? () => 1 : spin;
    for (let i = 0; i < 6000; i++) sink ^= made(work, 300);
    if (number % 3 === 0) globalThis.gc();
  }
}

// The lines of a large script take several samples to count.
function large() {
  const source = `${'// padding, and more than Latin-1: ✓\n'.repeat(30000)}` +
    '(function far(spin, hasTime) {\nwhile (hasTime()) spin(1e6);\n})';
  vm.runInThisContext(source, { filename: 'large.js', lineOffset: 7 })(spin, hasTime);
}

function squeeze() {
  const zlib = require('zlib');
  ready();
  waitForInput();
  for (let i = 0; i < 20; i++) zlib.deflateSync('text');
}

function crash() {
  ready();
  waitForInput();
  process.kill(process.pid, 'SIGABRT');
}

function worker() {
  const { Worker } = require('worker_threads');
  new Worker(__filename, { argv: ['split'] });
}

const modes = {
  split, deep, churn, large, squeeze, crash,
  inlined: split,
  pose: () => holder.assigned(),
  abyss: () => descend(+limit, holder.assigned),
  worker,
};
modes[mode]();
