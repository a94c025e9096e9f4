// Calls to the service. The file is sent as it is: the server has the only table reader.

const MEDIA_TYPES = {
  parquet: "application/vnd.apache.parquet",
  xlsx: "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
};

/** Its message is the server's own explanation, where there is one. */
class Refusal extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

export async function call(path, key, { headers, ...request } = {}) {
  if (/[^ -~]/.test(key)) throw new Refusal("The API key has a character that no key can have. Paste it again.", 401);
  headers = { ...headers, ...(key && { Authorization: `Bearer ${key}` }) };
  const reply = await fetch(path, { headers, ...request }).catch(() => {
    throw new Refusal("The service did not answer. If the file has changed since you chose it, choose it again.");
  });
  if (reply.ok) return reply;
  const problem = await reply.json().catch(() => ({})); // a proxy's error is not JSON
  throw new Refusal(problem.detail ?? `The service answered with status ${reply.status}.`, reply.status);
}

export function post(route, body, { key, signal }) {
  const headers = { "Content-Type": "application/json" };
  return call(`v1/${route}`, key, { method: "POST", body: JSON.stringify(body), headers, signal });
}

export function send(route, file, options, { key, signal, accept = "application/json" }) {
  const type = MEDIA_TYPES[file.name.split(".").pop().toLowerCase()] ?? "text/csv";
  const request = { method: "POST", body: file, headers: { "Content-Type": type, Accept: accept }, signal };
  return call(`v1/${route}?${new URLSearchParams(options)}`, key, request);
}
