// Every page works without this. It adds readings on charts, the theme switch and refreshing.
"use strict";

const root = document.documentElement;
if (location.protocol !== "file:" && localStorage.theme) root.dataset.theme = localStorage.theme;

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  localStorage.theme = root.dataset.theme = (root.dataset.theme || system) === "dark" ? "light" : "dark";
}

function element(tag, className, text = "") {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

function enableReadings(plot) {
  const readings = JSON.parse(plot.dataset.readings);
  const keys = plot.parentElement.querySelectorAll("figcaption .key");
  const cursor = element("div", "cursor");
  const tip = cursor.appendChild(element("div", "tip"));
  tip.setAttribute("aria-live", "polite");
  let shown = readings.length - 1;

  function show(index) {
    if (!readings[index]) return;
    const [position, label, values] = readings[(shown = index)];
    tip.replaceChildren(element("b", "", label));
    values.forEach((value, line) => {
      if (value !== null) tip.append(element("span", keys[line].className, `${keys[line].textContent.split(", with")[0]}: ${value}`));
    });
    cursor.style.left = `${position}%`;
    cursor.classList.toggle("flipped", position > 50);
    plot.append(cursor);
  }

  plot.addEventListener("pointermove", (event) => {
    const box = plot.getBoundingClientRect();
    const distances = readings.map(([at]) => Math.abs(at - (100 * (event.clientX - box.left)) / box.width));
    show(distances.indexOf(Math.min(...distances)));
  });
  plot.addEventListener("keydown", (event) => {
    const to = { ArrowLeft: shown - 1, ArrowRight: shown + 1, Home: 0, End: readings.length - 1 }[event.key];
    if (to === undefined) return;
    event.preventDefault();
    show(to);
  });
  plot.addEventListener("focus", () => show(shown));
  for (const name of ["pointerleave", "blur"]) plot.addEventListener(name, () => cursor.remove());
}

// Swaps in only the parts that changed, so that what is being typed elsewhere stays.
async function refresh(pause) {
  if (!document.querySelector("[data-waiting]")) return;
  await new Promise((resume) => setTimeout(resume, pause));
  const reply = document.hidden ? null : await fetch(location.href).catch(() => null);
  if (reply?.ok && !reply.redirected) {
    const fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
    const [old, next] = [document, fresh].map((page) => [...page.querySelector("main").children]);
    const isAlike = old.length === next.length;
    const changed = next.filter((part, place) => !isAlike || part.textContent !== old[place].dataset.text);
    next.forEach((part) => (part.dataset.text = part.textContent));
    if (isAlike) changed.forEach((part) => old[next.indexOf(part)].replaceWith(part));
    else document.querySelector("main").replaceChildren(...next);
    changed.forEach((part) => part.querySelectorAll(".plot").forEach(enableReadings));
  }
  refresh(Math.min(pause * 1.5, 5000));
}

// A link's token is in its fragment, which reaches no server and no log.
function signInFromLink(form) {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!form || !token) return;
  history.replaceState(null, "", location.pathname + location.search);
  form.elements.token.value = token;
  form.submit();
}

addEventListener("DOMContentLoaded", () => {
  for (const part of document.querySelector("main").children) part.dataset.text = part.textContent;
  document.querySelectorAll(".plot").forEach(enableReadings);
  document.querySelector("#theme")?.addEventListener("click", switchTheme);
  signInFromLink(document.querySelector("#sign-in"));
  refresh(300);
});

addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("input, select")) return;
  event.preventDefault();
  document.querySelector("#search")?.focus();
});
