// node perfetto_engine.js FOLDER: runs the trace processor that Perfetto's UI ships in FOLDER.
// Requests come on standard input and responses go to standard output, as the engine encodes them.
"use strict";
const fs = require("fs"), path = require("path"), vm = require("vm");

const read = url => fs.readFileSync(path.join(process.argv[2], path.basename(url)));

// The engine expects to be a web worker.
globalThis.self = globalThis;
globalThis.location = { href: "file:///" };
globalThis.importScripts = () => {};
globalThis.XMLHttpRequest = class {
  open(method, url) { this.response = read(url); }
  send() {}
};
console.log = console.error;
vm.runInThisContext(read("engine_bundle.js").toString());

setTimeout(() => {
  const port = { postMessage: bytes => process.stdout.write(Buffer.from(bytes)) };
  self.onmessage({ data: port });
  port.onmessage({ data: fs.readFileSync(0) });
});
