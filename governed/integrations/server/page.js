// The list. The address after `#` is the reader's place. New cards go at the end, and none leaves until they move on.

const PAGE_SIZE = 25;
const REFRESH_MS = 3000;
const MOST_COUNTED = 1000;
const cards = new Map(); // by approval
let me = null;
let timer, typing;
let round = 0; // a reply to an earlier one is dropped

const place = () => new URLSearchParams(location.hash.slice(1));

function placeWith(changes) {
  const query = place();
  for (const [name, value] of Object.entries({ call: "", after: "", ...changes })) {
    if (value) query.set(name, value);
    else query.delete(name);
  }
  return `#${query}`;
}

function showPlace() {
  const query = place();
  const view = query.has("call") ? "" : (query.get("state") ?? "waiting");
  for (const name of ["waiting", "answered"]) {
    byId(name).ariaCurrent = name === view ? "page" : null;
    byId(name).href = placeWith({ state: name === "waiting" ? "" : name });
  }
  if (document.activeElement !== byId("q")) byId("q").value = query.get("q") ?? "";
  byId("tool").value = query.get("tool") ?? "";
  byId("mine").checked = query.has("mine");
  byId("filters").hidden = query.has("call");
  Object.assign(byId("first"), { hidden: !query.has("after"), href: placeWith({}) });
}

async function introduce() {
  me = (await send("me")).data;
  byId("me").textContent = me.tenant ? `${me.id} · ${me.tenant}` : me.id;
  byId("tool").replaceChildren(new Option("Any", ""), ...me.tools.map((tool) => new Option(tool, tool)));
  byId("sign-out").hidden = !sessionStorage.getItem("governed.token");
  byId("sign-in").hidden = true;
  byId("inbox").hidden = false;
  showPlace();
}

async function fetchCalls() {
  const query = place();
  if (query.has("call")) {
    try {
      return { calls: [(await send(`approvals/${encodeURIComponent(query.get("call"))}`)).data], summary: "" };
    } catch (error) {
      if (error.status !== 404) throw error;
      return { calls: [], summary: "That call isn't yours to see, or is no longer stored." };
    }
  }
  query.set("limit", PAGE_SIZE);
  const { data, headers } = await send(`approvals?${query}`);
  const next = headers.get("Link")?.match(/after=(\d+)/)?.[1];
  return { calls: data, next, summary: summary(Number(headers.get("X-Total-Count")), query) };
}

function summary(total, query) {
  const isFiltered = ["q", "tool", "mine"].some((name) => query.has(name));
  const isAnswered = query.get("state") === "answered";
  if (!total && isFiltered) return "No call matches.";
  if (!total && isAnswered) return "Nothing has been answered lately.";
  if (!total) return "Nothing waits for you." + (me.approves ? "" : " So far no call has needed an approver with your attributes.");
  const count = `${total.toLocaleString()}${total === MOST_COUNTED ? " or more" : ""} ${total === 1 ? "call" : "calls"}`;
  return `${count} ${isAnswered ? "answered" : "waiting"}${isFiltered ? ", by these filters" : ""}`;
}

async function showCalls(thisRound) {
  const { calls, next, summary } = await fetchCalls();
  if (thisRound !== round) return;
  for (const call of calls) {
    if (cards.has(call.approval)) cards.get(call.approval).update(call);
    else byId("calls").append(cards.set(call.approval, new Card(call, refreshSoon)).get(call.approval).node);
  }
  if (byId("count").textContent !== summary) byId("count").textContent = summary;
  Object.assign(byId("next"), { hidden: !next, href: placeWith({ after: next }) });
  const listed = new Set(calls.map((call) => call.approval));
  await Promise.all([...cards].filter(([approval, card]) => card.isOpen && !listed.has(approval)).map(([, card]) => card.look()));
}

// Returns whether to keep looking, which is only so under a host app's sign-in.
async function signedOut(why) {
  if (sessionStorage.getItem("governed.token")) why ||= me ? "Your session has ended. Sign in again." : "That token isn't valid, or has expired.";
  sessionStorage.removeItem("governed.token");
  me = null;
  clearCards();
  byId("me").textContent = "";
  byId("inbox").hidden = byId("sign-out").hidden = true;
  const hasOwnWay = await offerSignIn();
  tell(why);
  return !hasOwnWay;
}

async function refresh(why = "") {
  clearTimeout(timer);
  const thisRound = ++round;
  let keepsLooking = true;
  try {
    if (!me) await introduce();
    await showCalls(thisRound);
    tell("");
  } catch (error) {
    const stale = (failure) => tell(`${failure.message} What you see may be out of date. Trying again…`);
    if (error.status === 401) keepsLooking = (await signedOut(why).catch(stale)) ?? true;
    else stale(error);
  }
  if (keepsLooking && thisRound === round) timer = setTimeout(refresh, REFRESH_MS);
}

function refreshSoon() {
  clearTimeout(timer);
  timer = setTimeout(refresh, 500);
}

function clearCards() {
  cards.clear();
  byId("calls").replaceChildren();
}

function applyFilters() {
  location.replace(placeWith({ q: byId("q").value.trim(), tool: byId("tool").value, mine: byId("mine").checked ? "true" : "" }));
}

byId("by-token").onsubmit = (event) => {
  event.preventDefault();
  const token = byId("token").value.trim();
  if (!/^[!-~]+$/.test(token)) return tell("A token has no spaces or curly quotes. Paste it again, by itself.");
  sessionStorage.setItem("governed.token", token);
  byId("token").value = "";
  refresh();
};
byId("filters").onsubmit = (event) => event.preventDefault();
byId("filters").oninput = () => {
  clearTimeout(typing);
  typing = setTimeout(applyFilters, 250);
};
onhashchange = () => {
  if (document.activeElement.matches("#first, #next")) byId("count").focus();
  clearCards();
  showPlace();
  refresh();
};
onpagehide = () => sessionStorage.setItem("governed.scroll", JSON.stringify([location.hash, scrollY]));

async function begin() {
  history.scrollRestoration = "manual";
  await refresh(await returnFromProvider().catch((error) => error.message));
  const [hash, scrolled] = JSON.parse(sessionStorage.getItem("governed.scroll")) ?? [];
  if (hash === location.hash) scrollTo(0, scrolled);
}
begin();
