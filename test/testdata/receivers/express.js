// Prints the routing key of each request, and the body as Express parsed it.
import express from "express";

const app = express();
app.use(express.json(), express.text());
app.post("/", (request, response) => {
  console.log(request.get("kz-routing-key"), JSON.stringify(request.body));
  response.sendStatus(204);
});
app.listen(process.env.PORT, "127.0.0.1");
