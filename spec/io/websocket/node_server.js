// Serves one client with Node's ws, and prints its port and then how that closed. Each message is
// echoed in two fragments, once a ping has been answered. Usage: node node_server.js [CERT KEY]
const { readFileSync } = require("fs");
const { WebSocketServer } = require("ws");

const [cert, key] = process.argv.slice(2).map((path) => readFileSync(path));
const server = cert ? require("https").createServer({ cert, key }) : require("http").createServer();

new WebSocketServer({ server }).on("connection", (socket) => {
  socket.on("message", (data, binary) => {
    socket.ping();
    socket.once("pong", () => {
      socket.send(data.subarray(0, 1), { binary, fin: false });
      socket.send(data.subarray(1), { binary });
    });
  });
  socket.on("close", (code, reason) => {
    console.log(`${code} ${reason}`);
    server.close();
  });
});
server.listen(0, "127.0.0.1", () => console.log(`${server.address().port}`));
