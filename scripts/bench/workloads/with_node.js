// The workloads on Node.js or Bun, each with its own server. Usage: node with_node.js WORKLOAD
// A switch is setImmediate: a bare promise never lets timers or I/O run.
const assert = require("node:assert");
const turn = () => new Promise(setImmediate);
const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms));
const times = (n, f) => Array.from({ length: n }, (_, i) => f(i));

function serve(type, answer) {
  const headers = { "content-type": type };
  if (globalThis.Bun) {
    const reply = (body) => new Response(answer(body), { headers });
    const fetch = (request) => (request.method === "POST" ? request.text().then(reply) : reply());
    return console.log(String(Bun.serve({ hostname: "127.0.0.1", port: 0, fetch }).port));
  }
  const server = require("node:http").createServer((request, response) => {
    let body = "";
    const reply = () => response.setHeader("content-type", type).end(answer(body));
    if (request.method === "POST") request.on("data", (part) => { body += part; }).on("end", reply);
    else reply();
  });
  server.listen(0, "127.0.0.1", () => console.log(String(server.address().port)));
}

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
  http: () => serve("text/plain", () => "hello"),
  api: () => serve("application/json", (body) => {
    const { id, lines } = JSON.parse(body);
    const cents = lines.reduce((sum, line) => sum + line.count * line.cents, 0);
    return JSON.stringify({ id, cents, skus: lines.map((line) => line.sku) });
  }),
  echo() {
    const server = require("node:net").createServer({ noDelay: true }, (socket) => {
      socket.on("data", (bytes) => socket.write(bytes)).on("error", () => {});
    });
    server.listen(0, "127.0.0.1", () => console.log(String(server.address().port)));
  },
  websocket() {
    if (globalThis.Bun) {
      const fetch = (request, server) => { server.upgrade(request); };
      const websocket = { message(socket, text) { socket.send(text); } };
      return console.log(String(Bun.serve({ hostname: "127.0.0.1", port: 0, fetch, websocket }).port));
    }
    const server = new (require("ws").WebSocketServer)({ host: "127.0.0.1", port: 0 });
    server.on("listening", () => console.log(String(server.address().port)));
    server.on("connection", (socket) => {
      socket.on("message", (data, binary) => socket.send(data, { binary })).on("error", () => {});
    });
  },
};

workloads[process.argv[2]]();
