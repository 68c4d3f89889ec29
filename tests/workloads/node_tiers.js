// Waits for input under a frame of each of V8's tiers. It needs --allow-natives-syntax.
'use strict';
const { read, writeString } = process.binding('fs');
let isWarm = false;

const tiers = {};
tiers.interpreted = function () {
  if (!isWarm) return;
  writeString(1, 'ready\n', null, 'utf8', undefined, {});
  read(0, Buffer.alloc(1), 0, 1, -1);
};

function baseline() {
  JSON.parse('1', tiers.interpreted);
}

function 内側() {
  baseline();
}

function maglev() {
  内側();
}

function inlined() {
  maglev();
}

function turbofan() {
  inlined();
}

// V8 inlines only the functions that it has feedback for, and may optimize.
%NeverOptimizeFunction(tiers.interpreted);
%NeverOptimizeFunction(baseline);
for (const each of [内側, maglev, inlined, turbofan]) %PrepareFunctionForOptimization(each);
turbofan();
turbofan();
%CompileBaseline(baseline);
if (process.config.variables.v8_enable_maglev) %OptimizeMaglevOnNextCall(maglev);
maglev();
%NeverOptimizeFunction(maglev);
%OptimizeFunctionOnNextCall(turbofan);
turbofan();
isWarm = true;
// From a promise there is none of Node's own code on the stack, whose source would be saved too.
Promise.resolve().then(turbofan);
