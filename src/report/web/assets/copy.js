// The buttons that copy a command or a sentence.

import { html } from "./dom.js";

const CONFIRMED_FOR_MS = 1500;

/** @param {string} text */
export function copyButton(text) {
  // Encoded, since the page shows some characters as escapes and the copy must be exact.
  return html("button", { type: "button", class: "copy-text", "data-text": encodeURIComponent(text) }, "Copy");
}

/** @param {HTMLElement} button */
export async function copyFrom(button) {
  const isCopied = await toClipboard(decodeURIComponent(button.dataset.text ?? ""));
  button.textContent = isCopied ? "Copied" : "Refused";
  setTimeout(() => (button.textContent = "Copy"), CONFIRMED_FOR_MS);
}

/** @param {string} text */
async function toClipboard(text) {
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {
    // Plain HTTP from another machine has no clipboard API, and a sandboxed frame is refused it.
    const supply = (/** @type {ClipboardEvent} */ event) => {
      event.clipboardData?.setData("text/plain", text);
      event.preventDefault();
    };
    document.addEventListener("copy", supply);
    const isCopied = document.execCommand("copy");
    document.removeEventListener("copy", supply);
    return isCopied;
  }
}
