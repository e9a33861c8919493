// A reporter for `node --test` that fails the run if a test was skipped or left as a todo.
export default async function* noSkips(events) {
  for await (const { type, data } of events) {
    const reason = ["test:pass", "test:fail"].includes(type) && (data.skip ?? data.todo);
    if (!reason) continue;
    process.exitCode = 1;
    yield `Under CI a skipped test is a failure: ${data.name}${reason === true ? "" : ` (${reason})`}\n`;
  }
}
