// Numbers, lengths of time and the API's messages, as the page words them.

/** @type {(number: number) => string} */
export const count = (number) => Math.round(number).toLocaleString("en");
/** @type {(number: number, noun: string) => string} */
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/** @type {(seconds: number) => string} */
export function duration(seconds) {
  const whole = Math.round(seconds);
  if (seconds < 0.95) return `${Math.round(seconds * 1000)} ms`;
  if (whole < 60) return `${whole}s`;
  if (whole < 3600) return `${Math.floor(whole / 60)}m ${whole % 60}s`;
  if (whole < 86_400) return `${Math.floor(whole / 3600)}h ${Math.floor(whole / 60) % 60}m`;
  return `${Math.floor(whole / 86_400)}d ${Math.floor(whole / 3600) % 24}h`;
}

/** @type {[RegExp, string][]} */
const CONTROL_NAMES = [
  ...["Retry", "Cancel", "Resume", "Pause", "Undo"].map(
    (verb) => /** @type {[RegExp, string]} */ ([new RegExp(`\`stride ${verb} (\\d+)\``, "gi"), `“${verb}” on run $1`]),
  ),
  [/`stride (?:status|skipped|flow) (\d+)`/g, "the page of run $1"],
  [/`stride run [^`]*--amend[^`]*`/g, "“Run” with “Amend”"],
  [/`stride run --new`|--new|`new`/g, "“Do every row again”"],
  [/(?:pass )?--yes/g, "“Go on”"],
  [/--amend/g, "“Amend”"],
  [/--only/g, "“This job alone”"],
  [/--param/g, "parameter"],
  [/--(from|to)\b/g, "“$1”"],
];

/**
 * The API speaks of commands and flags, and the page has controls in their place.
 * @type {(text: string) => string}
 */
export const forPage = (text) => CONTROL_NAMES.reduce((said, [flag, name]) => said.replace(flag, name), text);
