// A real OpenID Connect provider for the checks: node provider.js PORT REDIRECT_URI…
//
// Any password works. A login such as `dana+approver+supervisor` is dana@example.com with those two roles,
// nested as Keycloak has them. `POST /rotate` replaces the signing key with a new one.

import { generateKeyPairSync, randomUUID } from "node:crypto";
import { createServer } from "node:http";
import Provider from "oidc-provider";

const [port, ...redirects] = process.argv.slice(2);
const issuer = `http://127.0.0.1:${port}`;
const grants = ["authorization_code", "refresh_token"];

function withNewKey() {
  const key = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" });
  const provider = new Provider(issuer, {
    jwks: { keys: [{ ...key, kid: randomUUID() }] },
    clients: [
      { client_id: "console", token_endpoint_auth_method: "none" },
      { client_id: "confidential", client_secret: "a secret: with/odd+signs" },
    ].map((client) => ({ ...client, redirect_uris: redirects, grant_types: grants })),
    claims: { email: ["email", "email_verified"], profile: ["realm_access"] },
    conformIdTokenClaims: false,
    cookies: { keys: ["only for the checks"] },
    pkce: { required: () => true },
    ttl: { IdToken: Number(process.env.TOKEN_SECONDS ?? 300) },
    findAccount(_, sub) {
      const [name, ...roles] = sub.split("+");
      const email = { email: `${name}@example.com`, email_verified: name !== "unverified" };
      return { accountId: sub, claims: () => ({ sub, ...email, realm_access: { roles } }) };
    },
  });
  // The built-in pages would make a browser fetch a font from the internet.
  provider.use(async (context, next) => {
    await next();
    if (typeof context.body === "string") context.body = context.body.replace(/@import url\(.*\);/, "");
  });
  return provider.callback();
}

let handle = withNewKey();
createServer((request, response) => {
  if (request.method !== "POST" || request.url !== "/rotate") return handle(request, response);
  handle = withNewKey();
  response.end();
}).listen(port, "127.0.0.1");
