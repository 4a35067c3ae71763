// htmx swaps #live every two seconds. This keeps that from getting in the reader's way.
(() => {
  const offline = document.getElementById("offline");
  const controls = () => [...document.querySelectorAll("#live a, #live button")];
  const target = (control) => control.href ?? control.form?.action;
  // The text counts too: a notice that links to the same queue may come or go above the control.
  const twins = (old) => controls().filter((c) => target(c) === target(old) && c.textContent === old.textContent);
  let focused = null;
  let pressing = false;
  const DOUBLE_CLICK_MS = 1000;
  let submitted = -Infinity;

  addEventListener("pointerdown", () => (pressing = true));
  for (const name of ["pointerup", "pointercancel"]) addEventListener(name, () => (pressing = false));

  document.addEventListener("htmx:confirm", (event) => {
    if (document.hidden || !getSelection().isCollapsed) event.preventDefault();
  });

  document.addEventListener("htmx:beforeSwap", (event) => {
    const { xhr } = event.detail;
    const signedOut = new URL(xhr.responseURL).pathname !== location.pathname;
    const started = document.querySelector("[data-starting]") && !xhr.response.includes("data-starting");
    if (signedOut || xhr.status === 404 || (started && xhr.status === 200)) {
      event.detail.shouldSwap = false;
      location.reload();
    } else if (pressing) {
      event.detail.shouldSwap = false; // or the link would be replaced in mid-click
    }
    const active = document.activeElement;
    focused = controls().includes(active) ? [active, twins(active).indexOf(active)] : null;
  });

  document.addEventListener("htmx:afterSwap", () => {
    if (!focused) return;
    const [old, position] = focused;
    const successor = twins(old)[position] ?? controls().find((c) => target(c) === target(old));
    successor?.focus({ preventScroll: true });
  });

  document.addEventListener("htmx:beforeOnLoad", ({ detail: { xhr } }) => {
    offline.hidden = xhr.status < 500;
    offline.firstElementChild.textContent = xhr.getResponseHeader("Vcweb-Fault");
  });
  for (const name of ["htmx:sendError", "htmx:timeout"]) {
    document.addEventListener(name, () => (offline.hidden = false));
  }

  document.addEventListener("submit", (event) => {
    const question = event.target.dataset.confirm;
    const isRepeat = event.target.method === "post" && event.timeStamp - submitted < DOUBLE_CLICK_MS;
    if (isRepeat || (question && !confirm(question))) event.preventDefault();
    else submitted = event.timeStamp;
  });

  // The badge counts on by itself, or it would stay fresh once the server has gone.
  const firstSeen = new WeakMap();
  setInterval(() => {
    const badge = document.getElementById("age");
    const age = badge.querySelector("[data-seconds]");
    if (!age) return;
    if (!firstSeen.has(age)) firstSeen.set(age, Date.now());
    const seconds = Number(age.dataset.seconds) + Math.floor((Date.now() - firstSeen.get(age)) / 1000);
    const minutes = Math.floor(seconds / 60);
    if (seconds < 3600) age.textContent = minutes ? `${minutes} min` : `${seconds} s`;
    else if (Number(age.dataset.seconds) < 3600) age.textContent = "over 1 h";
    // A form is never refreshed, so its age says nothing about the server.
    const kind = document.getElementById("live") ? "stale" : "still";
    if (!offline.hidden || seconds > Number(badge.dataset.staleAfter)) badge.classList.add(kind);
  }, 1000);
})();
