// Baseline commands. The token stays in its field, and is gone with the page.

const COMMANDS = "commands" in document.body.dataset;

const ACTIONS = {
  accept: {
    label: "Accept",
    effect: "Takes the present behaviour as normal, and ends its alerts. Roll back undoes it.",
  },
  rollback: {
    label: "Roll back",
    effect: "Returns to the baseline before the last accept. Alerts fire again if their cause lasts.",
  },
  hold: { label: "Hold learning", effect: "Stops learning, say for a trial run. Scoring and alerts go on." },
  resume: { label: "Resume learning", effect: "Starts learning again." },
};
const TAG_EFFECT = "Takes this tag's change as normal, and leaves the rest as it is. Roll back undoes it.";

const commandButton = (action, tag) =>
  element(
    "button",
    { "data-action": action, "data-for": tag },
    tag ? "Accept this tag…" : `${ACTIONS[action].label}…`,
  );

function askAbout(action, tag) {
  const [dialog, form, stream] = [byId("command"), byId("command").firstElementChild, place.get("stream")];
  const { reason, user, token, send } = form.elements;
  patch(byId("command-title"), `${ACTIONS[action].label}: ${tag ? `${tag} of ` : ""}${stream}`);
  patch(byId("command-effect"), tag ? TAG_EFFECT : ACTIONS[action].effect);
  patch(byId("command-answer"));
  patch(send, ACTIONS[action].label);
  [reason.value, send.disabled] = ["", false];
  form.onsubmit = async (event) => {
    event.preventDefault();
    send.disabled = true;
    const answer = await sendCommand(
      { stream, action, tag, reason: reason.value, user: user.value },
      token.value.trim(),
    );
    if (answer.result === "done") dialog.close();
    else if (answer.result === "pending")
      patch(
        byId("command-answer"),
        "The stream's owner has not answered yet. The command stays queued; do not repeat it.",
      );
    else patch(byId("command-answer"), `${capital(answer.error ?? `refused: ${answer.detail}`)}.`);
    send.disabled = answer.result === "pending";
    refresh();
  };
  dialog.showModal();
}

async function sendCommand(command, token) {
  if (!/^[ -~]+$/.test(token)) return { error: "the token is wrong" };
  try {
    const headers = { Authorization: `Bearer ${token}`, "Content-Type": "application/json" };
    return await (
      await fetch("api/v1/baseline", { method: "POST", headers, body: JSON.stringify(command) })
    ).json();
  } catch {
    return { error: "no answer came. Look at the audit trail before you try again" };
  }
}

addEventListener(
  "click",
  ({ target }) => target.dataset?.action && askAbout(target.dataset.action, target.dataset.for),
);
byId("command-cancel").onclick = () => byId("command").close();
