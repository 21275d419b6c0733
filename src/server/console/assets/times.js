// Writes times as people say them. They are counted from the guard's clock, since the reader's may be wrong.

import { setText } from "./dom.js";

const relative = new Intl.RelativeTimeFormat("en");
const absolute = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

function inWords(time, now) {
  const minutes = Math.trunc((time - now) / 60000);
  if (minutes === 0) return time > now ? "in under a minute" : "just now";
  if (Math.abs(minutes) < 120) return relative.format(minutes, "minute");
  if (Math.abs(minutes) < 24 * 60) return relative.format(Math.trunc(minutes / 60), "hour");
  return `on ${absolute.format(time)}`;
}

export function showTimes(now) {
  for (const element of document.querySelectorAll("time")) {
    const time = new Date(element.dateTime);
    element.title = absolute.format(time);
    setText(element, inWords(time, new Date(now)));
  }
}
