// Makes each of the client's calls, and prints what it understood of the answers.
const { AgentsApi, BrowserUseApi, Configuration, PingApi, TasksApi } = require("@gobii-ai/client");

const [port, key] = process.argv.slice(2);
const configured = (headers) =>
  new Configuration({ basePath: `http://127.0.0.1:${port}/api/v1`, headers: { "X-Api-Key": key, ...headers } });
const refusal = (call) => call.then(() => null, (error) => error.response.status);

async function tour() {
  const api = new BrowserUseApi(configured());
  const agents = new AgentsApi(configured());
  const keyed = new BrowserUseApi(configured({ "Idempotency-Key": "one task" }));
  const seen = {};
  await new PingApi(configured()).pingRetrieve();

  const { id } = await api.createAgent({ name: "First" });
  await api.updateAgent(id, { name: "Second" });
  await agents.agentsBrowserUsePartialUpdate(id, { name: "Third" });
  seen.agent = await api.getAgent(id);
  seen.agents = (await api.listAgents(1, 5)).results.map((agent) => agent.name);

  const secrets = { "https://example.com": { password: "hunter2" } };
  const task = await api.assignTask(id, { prompt: "Look", outputSchema: { type: "object" }, secrets, wait: 0 });
  await api.updateTask(id, task.id, { ...task, prompt: "Leap" });
  await agents.agentsBrowserUseTasksPartialUpdate(id, task.id, { outputSchema: { type: "array" } });
  seen.task = await api.getTask(id, task.id);
  seen.cancels = [(await api.cancelTask(id, task.id)).status, await refusal(api.cancelTask(id, task.id))];
  seen.result = (await api.getTaskResult(id, task.id)).status;
  await api.deleteTask(id, task.id);

  const other = await keyed.assignTask2({ agent: id, prompt: "Once" });
  await keyed.assignTask2({ agent: id, prompt: "Once" });
  await api.updateTask2(other.id, { prompt: "Only once" });
  await new TasksApi(configured()).tasksBrowserUsePartialUpdate(other.id, { prompt: "Just once" });
  seen.tasks = (await api.listTasks(id)).results.map((each) => each.prompt);
  // The client's own model of this list is one task, so the page is read raw.
  seen.count = (await (await api.listAllTasksRaw()).raw.json()).count;
  await api.cancelTask2(other.id);
  seen.otherResult = (await api.getTaskResult2(other.id)).status;
  await api.deleteTask2(other.id);
  await api.deleteAgent(id);
  seen.gone = [await refusal(api.getTask2(other.id)), await refusal(api.getAgent(id))];
  return seen;
}

tour().then((seen) => console.log(JSON.stringify(seen)));
