// Numbers and times as text. A number has a decimal point and no separator, whatever the phone's language.

export const figure = (value) => String(Number(value.toPrecision(3)));

export const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

export const joined = (...parts) => parts.filter(Boolean).join(" · ");

export const distance = (metres) => (metres < 1000 ? `${Math.round(metres)} m` : `${figure(metres / 1000)} km`);

export const size = (bytes) => (bytes < 1e9 ? `${figure(bytes / 1e6)} MB` : `${figure(bytes / 1e9)} GB`);

const clock = new Intl.DateTimeFormat(undefined, { day: "numeric", month: "short", hour: "2-digit", minute: "2-digit" });
export const moment = (time) => (time ? clock.format(new Date(time)) : "");
