// Talks to an echo server with Node's ws. Usage: node node_client.js URL [AUTHORITY]
const assert = require("assert");
const { once } = require("events");
const { readFileSync } = require("fs");
const WebSocket = require("ws");

async function main(url, authority) {
  const socket = new WebSocket(url, ["echo"], { ca: authority && readFileSync(authority) });
  await once(socket, "open");
  for (const message of ["", "привет 😀", Buffer.alloc(2e6, "\xfe\x00", "latin1")]) {
    socket.send(message);
    const [data, isBinary] = await once(socket, "message");
    assert(data.equals(Buffer.from(message)) && isBinary === Buffer.isBuffer(message));
  }
  socket.send("frag", { fin: false });
  socket.send("ments");
  assert.equal((await once(socket, "message"))[0], "fragments");
  socket.ping("there?");
  assert.equal((await once(socket, "pong"))[0], "there?");
  socket.close(4000, "bye");
  const [code, reason] = await once(socket, "close");
  console.log(`${socket.protocol} ${code} ${reason}`);
}

main(...process.argv.slice(2));
