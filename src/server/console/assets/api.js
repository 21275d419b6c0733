// Requests to the guard. Paths are relative, so that a proxy may add a prefix.

const TIMEOUT_MS = 15000;

// Never throws. The status is 0 if no whole answer came.
export async function send(method, path, { token, body } = {}) {
  try {
    const response = await fetch(path, {
      method,
      headers: { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) },
      ...(body && { body: JSON.stringify(body) }),
      redirect: "error",
      signal: AbortSignal.timeout(TIMEOUT_MS),
    });
    return { ...(await response.json()), status: response.status };
  } catch {
    return { status: 0, message: "The guard does not answer." };
  }
}

export const isUnanswered = (reply) => reply.status === 0 || reply.status >= 500;
