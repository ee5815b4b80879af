// What the views know of the station, and how they ask it for more.

export const { post } = window.safety;

const PATIENCE_MS = 20_000;
const TASK_POLL_MS = 250;

export let station = null; // all that it has last said
export let poll = { askedAt: 0, isInDoubt: true };
const [stateListeners, pollListeners] = [[], []];
let lookups = Promise.resolve();

window.safety.listen((news, lastPoll) => {
  const isNew = news.version !== station?.version;
  [station, poll] = [news, lastPoll];
  for (const listener of isNew ? [...stateListeners, ...pollListeners] : pollListeners) listener(station);
});

export const onState = (listener) => stateListeners.push(listener);

// Several times a second, whether or not the station has answered.
export const onPoll = (listener) => pollListeners.push(listener);

export const isBusy = () => station.state.state === "measuring" || station.state.prompt !== null;

export const drivesVisnir = () => ![undefined, "watched folder"].includes(station.info.instruments.visnir);

export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

// Null if it failed, which the banner reports. One at a time, to leave a connection free for Stop.
export function lookup(name, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value !== null && value !== undefined);
  lookups = lookups.then(() => get(`lookup/${name}?${new URLSearchParams(given)}`));
  return lookups;
}

async function get(path) {
  try {
    const reply = await fetch(path, { signal: AbortSignal.timeout(PATIENCE_MS) });
    return reply.ok ? await reply.json() : null;
  } catch {
    return null;
  }
}

// Runs `step` again and again while `isWanted`. Returns a function that runs it without waiting for its turn.
export function repeat(step, everyMs, isWanted) {
  let [dueAt, isRunning] = [0, false];
  const run = async () => {
    if (isRunning || !station || document.hidden || performance.now() < dueAt || !isWanted()) return;
    [dueAt, isRunning] = [performance.now() + everyMs, true];
    try {
      await step();
    } finally {
      isRunning = false;
    }
  };
  onPoll(run);
  return () => {
    dueAt = 0;
    run();
  };
}

// Sends the files, has the station do the task, and gives its response. A link that drops meanwhile is waited for.
export async function runTask(task, files = []) {
  const upload = files.length ? [...crypto.getRandomValues(new Uint8Array(16))].map((byte) => (byte % 16).toString(16)).join("") : null;
  for (const file of files) {
    const sent = await post(`upload?${new URLSearchParams({ upload, name: file.name })}`, file);
    if (sent.status !== "ok") return sent;
  }
  const queued = await post("task", JSON.stringify({ ...task, upload }));
  if (queued.status !== "ok") return queued;
  for (;;) {
    await pause(TASK_POLL_MS);
    const response = await get(`api/task/${queued.data}`);
    if (response) return response;
  }
}
