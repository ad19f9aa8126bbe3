// A real OpenID provider on loopback: node provider.mjs NODE_MODULES PORT REDIRECT_URI... Each start has a new key.
// Whoever signs in as NAME@TENANT is in finance, but for ana. The tokens of `brief` last four seconds.
import { generateKeyPairSync, randomUUID } from "node:crypto";

const [modules, port, ...redirect_uris] = process.argv.slice(2);
const { default: Provider } = await import(`${modules}/oidc-provider/lib/index.js`);
const key = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" });

new Provider(`http://127.0.0.1:${port}`, {
  clients: [{ client_id: "page", token_endpoint_auth_method: "none", redirect_uris }],
  jwks: { keys: [{ ...key, kid: randomUUID(), use: "sig" }] },
  claims: { openid: ["sub"], profile: ["name", "org", "roles"] },
  conformIdTokenClaims: false,
  ttl: { IdToken: (_, token) => (token.available.name === "brief" ? 4 : 3600) },
  findAccount(_, accountId) {
    const [name, id] = accountId.split("@");
    return { accountId, claims: () => ({ sub: accountId, name, org: { id }, roles: name === "ana" ? [] : ["finance"] }) };
  },
}).listen(Number(port), "127.0.0.1");
