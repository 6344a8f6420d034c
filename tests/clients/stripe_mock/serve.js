// The package's own command would listen on every interface.
const server = require("stripe-stateful-mock")
  .createExpressApp()
  .listen(0, "127.0.0.1", () => console.log(server.address().port));
