"use strict";
// Talking to the server, and signing in. The token lasts as long as the tab. Under a host app's sign-in there is none.

const PATIENCE_MS = 15000;
const byId = (id) => document.getElementById(id);
const pageAddress = location.origin + location.pathname;

class Refused extends Error {
  constructor(status, message) {
    super(message);
    this.status = status; // 0 when the server gave no answer of its own
  }
}

async function send(path, body) {
  const token = sessionStorage.getItem("governed.token");
  const headers = { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) };
  const request = { headers, signal: AbortSignal.timeout(PATIENCE_MS), ...(body && { method: "POST", body: JSON.stringify(body) }) };
  let response, data;
  try {
    response = await fetch(path, request);
    data = await response.json();
  } catch {
    throw new Refused(0, "The server isn't answering.");
  }
  if (!response.ok) throw new Refused(response.status, sentence(data.error ?? `the server answered ${response.status}`));
  return { data, headers: response.headers };
}

function sentence(text) {
  return text[0].toUpperCase() + text.slice(1) + (text.endsWith(".") ? "" : ".");
}

function tell(text) {
  if (byId("notice").textContent !== text) byId("notice").textContent = text;
}

function base64url(bytes) {
  return btoa(String.fromCharCode(...new Uint8Array(bytes))).replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
}

// The code flow with PKCE (RFC 7636). After a sign-out the provider is told to ask who this is.
async function goToProvider(authorizationUrl) {
  if (!crypto.subtle) return tell("Signing in needs HTTPS.");
  const [verifier, state, nonce] = [1, 2, 3].map(() => base64url(crypto.getRandomValues(new Uint8Array(32))));
  const challenge = base64url(await crypto.subtle.digest("SHA-256", new TextEncoder().encode(verifier)));
  sessionStorage.setItem("governed.flow", JSON.stringify({ verifier, state, nonce, place: location.hash }));
  const query = new URLSearchParams({ redirect_uri: pageAddress, state, nonce, code_challenge: challenge, code_challenge_method: "S256" });
  if (sessionStorage.getItem("governed.signed-out")) query.set("prompt", "login");
  location.assign(`${authorizationUrl}&${query}`);
}

async function returnFromProvider() {
  const reply = new URLSearchParams(location.search);
  if (!reply.has("state")) return;
  const flow = JSON.parse(sessionStorage.getItem("governed.flow"));
  sessionStorage.removeItem("governed.flow");
  history.replaceState(null, "", pageAddress + (flow?.place ?? ""));
  if (flow?.state !== reply.get("state")) throw new Error("That sign-in didn't start on this page. Try again.");
  if (!reply.has("code")) throw new Error(`The provider refused the sign-in (${reply.get("error")}).`);
  const body = { code: reply.get("code"), code_verifier: flow.verifier, redirect_uri: pageAddress, nonce: flow.nonce };
  sessionStorage.setItem("governed.token", (await send("sign-in", body)).data.token);
  sessionStorage.removeItem("governed.signed-out");
}

// Returns whether the page has a way of its own to sign in.
async function offerSignIn() {
  const ways = (await send("sign-in")).data;
  const hasOwnWay = ways.token || Boolean(ways.authorization_url);
  byId("by-token").hidden = !ways.token;
  byId("by-provider").hidden = !ways.authorization_url;
  byId("by-provider").onclick = () => goToProvider(ways.authorization_url);
  byId("by-host").hidden = hasOwnWay;
  byId("sign-in").hidden = false;
  return hasOwnWay;
}

byId("sign-out").onclick = () => {
  sessionStorage.removeItem("governed.token");
  sessionStorage.setItem("governed.signed-out", "yes");
  location.replace(pageAddress);
};
