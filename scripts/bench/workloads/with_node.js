// The workloads on Node.js. Usage: node with_node.js WORKLOAD
// A switch is setImmediate: a bare promise never lets timers or I/O run.
const assert = require("node:assert");
const turn = () => new Promise(setImmediate);
const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms));
const times = (n, f) => Array.from({ length: n }, (_, i) => f(i));

const workloads = {
  switch: () => Promise.all(times(100, async () => {
    for (let i = 0; i < 20_000; i++) await turn();
  })),
  async spawn() {
    let total = 0;
    const echo = async (i) => { await turn(); return i + 1; };
    for (let batch = 0; batch < 500; batch++) {
      for (const task of times(1000, echo)) total += await task;
    }
    assert.equal(total, 500 * 500_500);
  },
  async sleepers() {
    const nap = async (i) => { await sleep(1000 + (i * 7919) % 500); };
    for (const task of times(200_000, nap)) await task;
  },
  timeout: () => Promise.all(times(100, async () => {
    for (let i = 0; i < 5_000; i++) {
      let timer;
      const late = new Promise((_, fail) => { timer = setTimeout(fail, 60_000); });
      await Promise.race([turn(), late]);
      clearTimeout(timer);
    }
  })),
  http() {
    const server = require("node:http").createServer((_request, response) => {
      response.setHeader("content-type", "text/plain");
      response.end("hello");
    });
    server.listen(0, "127.0.0.1", () => console.log(String(server.address().port)));
  },
  echo() {
    const server = require("node:net").createServer({ noDelay: true }, (socket) => {
      socket.on("data", (bytes) => socket.write(bytes));
    });
    server.listen(0, "127.0.0.1", () => console.log(String(server.address().port)));
  },
};

workloads[process.argv[2]]();
