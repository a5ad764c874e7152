// What people ask for: buttons that keep their places, and the dialogs of forms and doubts.

import { hasRole, jobPath, post, Refusal } from "./api.js";
import { $, field, h, linked, note, valuesOf } from "./dom.js";
import { forPage } from "./words.js";

/** The paths of the commands that have not been answered yet. */
const underWay = new Set();
const refresh = () => dispatchEvent(new Event("stale"));

/** @type {(what: string, error: unknown) => Child[]} */
function failure(what, error) {
  if (!(error instanceof Refusal)) return [`${what} failed, or its answer was lost: the server does not answer.`];
  if (error.status === 401) return [`${what} was refused: the token no longer holds. Sign in again.`];
  return linked(`${what} ${error.status < 500 ? "was refused" : "failed"}: ${forPage(error.message)}`);
}

/**
 * Shows a form until it is left, or `submit` gives a result.
 * @template T
 * @param {{ title: string, label: string, content: Child[], submit: (values: Record<string, string>) => Promise<T> }} form
 * @returns {Promise<T | null>}
 */
export function ask({ title, label, content, submit }) {
  const dialog = /** @type {HTMLDialogElement} */ (h("dialog", { "aria-label": title }));
  const refusal = h("p", { class: "note bad", role: "alert", hidden: true });
  const go = h("button", { class: "primary" }, label);
  const back = h("button", { type: "button", class: "back", onclick: () => dialog.close() }, "Back");
  return new Promise((resolve) => {
    /** @type {(event: Event) => Promise<void>} */
    const onsubmit = async (event) => {
      event.preventDefault();
      go.toggleAttribute("disabled", true);
      try {
        const result = await submit(valuesOf(event.target));
        if (result === null) return;
        resolve(result);
        dialog.close();
      } catch (error) {
        refusal.replaceChildren(h("span", {}, ...failure("That", error)));
        refusal.hidden = false;
      } finally {
        go.toggleAttribute("disabled", false);
      }
    };
    dialog.append(
      h("form", { onsubmit }, h("h2", {}, title), ...content, refusal, h("div", { class: "buttons" }, back, go)),
    );
    dialog.onclose = () => {
      dialog.remove();
      resolve(null);
    };
    document.body.append(dialog);
    dialog.showModal();
  });
}

/**
 * Posts a command, and asks about a doubt. Null if the person does not go on.
 * @type {(path: string, body: object) => Promise<any>}
 */
export async function give(path, body) {
  try {
    return await post(path, body);
  } catch (error) {
    if (!(error instanceof Refusal && error.doubt)) throw error;
    const content = [note("warn doubt", forPage(error.message))];
    return ask({ title: "Is this meant?", label: "Go on", content, submit: () => post(path, { ...body, yes: true }) });
  } finally {
    refresh();
  }
}

export const reasonField = () => field("reason", "Reason, for the audit trail", { placeholder: "optional" });

/**
 * One that does not apply keeps its place, so that a second click finds no other command there.
 * @type {(action: string, label: string, applies: boolean, act: () => unknown) => Child}
 */
export function button(action, label, applies, act) {
  const onclick = () => applies && act();
  return (
    hasRole("operator") &&
    h("button", { "data-action": action, "data-key": action, "aria-disabled": !applies && "true", onclick }, label)
  );
}

/**
 * A button that gives its command at once, with the page's reason if it has one.
 * @type {(action: string, label: string, applies: boolean, path: string) => Child}
 */
export function commandButton(action, label, applies, path) {
  return button(action, label, applies && !underWay.has(path), async () => {
    if (underWay.has(path)) return;
    const reason = /** @type {HTMLInputElement | null} */ (document.querySelector("main [name=reason]"));
    underWay.add(path);
    $("refusal").hidden = true;
    try {
      await give(path, { reason: reason?.value || null });
      if (reason) reason.value = "";
    } catch (error) {
      const dismiss = h("button", { onclick: () => $("refusal").toggleAttribute("hidden", true) }, "Dismiss");
      $("refusal").replaceChildren(h("span", {}, ...failure(`The ${action}`, error)), dismiss);
      $("refusal").hidden = false;
    }
    underWay.delete(path);
  });
}

/** @type {(job: Job) => Child[]} */
export const scheduleButtons = ({ name, state, triggers, timers }) => [
  commandButton(
    "pause",
    "Pause schedule",
    state === "active" && triggers.length + timers > 0,
    `${jobPath(name)}/pause`,
  ),
  commandButton("resume", "Resume schedule", state === "paused", `${jobPath(name)}/resume`),
];
