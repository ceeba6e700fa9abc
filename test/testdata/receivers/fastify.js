// Prints the routing key of each request, and the body as Fastify parsed it.
import compress from "@fastify/compress";
import fastify from "fastify";

const app = fastify();
await app.register(compress);
app.post("/", (request, reply) => {
  console.log(request.headers["kz-routing-key"], JSON.stringify(request.body));
  reply.code(204).send();
});
await app.listen({ port: process.env.PORT, host: "127.0.0.1" });
