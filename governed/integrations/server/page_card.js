// One call. All that comes from the server is set as text. Its buttons stay in place once it is answered, so that the
// next card doesn't slide under a finger.

const OPEN_STATES = ["waiting", "approved", "taken"];
const GOOD_STATES = ["approved", "taken", "ran"];

function element(tag, textContent, className = "") {
  return Object.assign(document.createElement(tag), { textContent, className });
}

function when(seconds) {
  return new Date(seconds * 1000).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
}

class Card {
  constructor(call, onAnswer) {
    this.node = byId("card").content.firstElementChild.cloneNode(true);
    this.onAnswer = onAnswer;
    this.isSending = false;
    this.trouble = ""; // with the last answer, until another is tried or the call moves on
    this.describe(call);
    this.update(call);
    this.part(".approve").onclick = (event) => this.answer(event, true);
    this.part(".reject").onclick = (event) => this.answer(event, false);
    this.part(".withdraw").onclick = (event) => this.submit(event, "/withdraw", {});
  }

  part(selector) {
    return this.node.querySelector(selector);
  }

  get path() {
    return `approvals/${encodeURIComponent(this.call.call)}`;
  }

  get isOpen() {
    return OPEN_STATES.includes(this.call.state);
  }

  describe(call) {
    const who = call.is_mine ? "you" : (call.requester ?? "no named person");
    this.part("h2").textContent = `${call.tool} for ${who}`;
    const expiry = call.state === "waiting" ? ` · Expires ${when(call.expires)}` : "";
    this.part(".asked").textContent = `Asked ${when(call.asked)}${expiry}`;
    for (const [name, value] of Object.entries(call.shown)) this.part("dl").append(element("dt", name), element("dd", value));
    this.part("dl").hidden = !this.part("dl").children.length;
    this.part(".reasons").append(...call.reasons.map((reason) => element("li", reason)));

    this.part(".words").hidden = !call.words.length;
    this.part(".words h3").textContent = `What ${call.is_mine ? "you" : (call.requester ?? "the user")} last wrote`;
    this.part(".words").append(...call.words.map((words) => element("blockquote", words)));
    this.part(".model").hidden = !call.model_words;
    this.part(".model blockquote").textContent = call.model_words;

    const earlier = call.earlier_calls.length + call.calls_left_out;
    this.part(".earlier").hidden = !earlier;
    this.part(".earlier").open = earlier <= 3;
    this.part("summary").textContent = `Earlier calls in this run (${earlier})`;
    this.part("ol").append(...call.earlier_calls.map((each) => element("li", `${each.tool} ${each.arguments}: ${each.status}`)));
    const leftOut = call.calls_left_out ? ` Nor are ${call.calls_left_out} of the calls.` : "";
    this.part(".earlier p").textContent = `Their results aren't shown.${leftOut}`;

    this.part(".answer").hidden = call.state !== "waiting" && !(call.is_mine && call.state === "approved");
    this.part(".answer label").hidden = call.is_mine;
    this.part(".answer span").textContent = `Reason or note. If you reject the call, ${call.requester ?? "the model"} will read it.`;
    this.part(".approve").textContent = call.is_mine ? "Confirm" : "Approve";
    this.part(".approve").hidden = call.is_mine && !call.may_approve;
    this.part(".reject").hidden = call.is_mine;
    this.part(".withdraw").hidden = !call.is_mine;
    this.part(".about").textContent = `Agent ${call.agent} · Rule ${call.rule} · Call ${call.call}`;
  }

  update(call) {
    if (this.call && this.isBehind(call)) return;
    if (this.call && (this.call.state !== call.state || this.call.answers.length !== call.answers.length)) this.trouble = "";
    this.call = call;
    const needs = call.needs.map((need) => {
      const text = `${need.text[0].toUpperCase()}${need.text.slice(1)}: ${need.met_by.join(", ") || "not yet"}`;
      const isMet = need.met_by.length === need.count;
      return element("li", isMet ? `${text} ✓` : text + (need.met_by.length ? " so far" : ""), isMet ? "met" : "");
    });
    const notes = call.answers.filter((each) => each.approved && each.note).map((each) => element("li", `Note from ${each.by}: ${each.note}`));
    this.part(".needs").replaceChildren(...needs, ...notes);
    this.showStanding();
  }

  // A slow listing may arrive after the reply to an answer.
  isBehind(call) {
    return call.answers.length < this.call.answers.length || (call.state === "waiting" && this.call.state !== "waiting");
  }

  end(outcome) {
    this.update({ ...this.call, state: "gone", may_approve: false, why_not: "", outcome });
  }

  showStanding() {
    const { state, may_approve, why_not, outcome } = this.call;
    const usable = { ".approve": may_approve, ".reject": state === "waiting", ".withdraw": ["waiting", "approved"].includes(state) };
    for (const [button, isUsable] of Object.entries(usable)) this.part(button).ariaDisabled = String(this.isSending || !isUsable);
    this.part("textarea").readOnly = state !== "waiting";
    const text = this.isSending ? "Sending your answer…" : this.trouble || `${why_not} ${outcome}`.trim();
    const isBad = this.trouble || !(state === "waiting" || GOOD_STATES.includes(state));
    this.part(".outcome").className = `outcome ${isBad ? "bad" : state === "waiting" ? "" : "good"}`;
    if (this.part(".outcome").textContent !== text) this.part(".outcome").textContent = text;
  }

  answer(event, approved) {
    const { arguments_digest, approval } = this.call;
    return this.submit(event, "", { approved, arguments_digest, approval, reason: this.part("textarea").value });
  }

  async submit(event, route, body) {
    if (event.currentTarget.ariaDisabled === "true") return;
    this.isSending = true;
    this.trouble = "";
    this.showStanding();
    try {
      this.update((await send(this.path + route, body)).data);
    } catch (error) {
      const mayHaveArrived = error.status === 0 || error.status >= 500;
      const advice = "Your answer may not have arrived. It is safe to send it again.";
      if (error.status === 409) await this.look().catch(() => {});
      if (error.status !== 409 || this.call.state === "waiting") {
        this.trouble = mayHaveArrived ? `${error.message} ${advice}` : `Your answer wasn't taken. ${error.message}`;
      } else {
        this.update({ ...this.call, why_not: "Your answer came too late." });
      }
    }
    this.isSending = false;
    this.showStanding();
    this.part(".outcome").scrollIntoView({ block: "nearest" });
    this.onAnswer();
  }

  // For a call that has left the list.
  async look() {
    try {
      const call = (await send(this.path)).data;
      if (call.approval === this.call.approval) this.update(call);
      else this.end("This question is closed. The call is asked about again, on a new card.");
    } catch (error) {
      if (error.status !== 404) throw error;
      this.end("This call is no longer stored, or no longer yours to see.");
    }
  }
}
