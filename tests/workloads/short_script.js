// A fraction of a second of sorting, JSON and garbage collection.
const rows = [];
for (let id = 0; id < 200000; id++)
  rows.push({id, key: String(id * 7919 % 10007)});
rows.sort((a, b) => a.key < b.key ? -1 : a.key > b.key ? 1 : a.id - b.id);
console.log(JSON.parse(JSON.stringify(rows))[12345].id);
