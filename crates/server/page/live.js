// Listens for activity. `EventSource` cannot send a header, so the stream is read by hand.

import { request } from "./api.js";

const LONGEST_PAUSE_MS = 10_000;

/**
 * Reconnects until `signal` ends it. A name of null means that anything may have changed.
 * @param {AbortSignal} signal
 * @param {(partition: string | null) => void} onNews
 * @param {(connected: boolean) => void} onState
 */
export async function listen(signal, onNews, onState) {
  for (let pause = 500; !signal.aborted; pause = Math.min(2 * pause, LONGEST_PAUSE_MS)) {
    try {
      const response = await request("activity", {}, { signal });
      pause = 500;
      onState(true);
      onNews(null);
      await read(response, onNews);
    } catch {
      // Whatever ended the stream, the answer is to connect again. Reading the view reports the cause.
      onNews(null);
    }
    if (signal.aborted) return;
    onState(false);
    await new Promise((resume) => setTimeout(resume, pause));
  }
}

/**
 * @param {Response} response
 * @param {(partition: string | null) => void} onNews
 */
async function read(response, onNews) {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let piece = await reader?.read(); piece?.value !== undefined; piece = await reader?.read()) {
    const lines = (unfinished + piece.value).split("\n");
    unfinished = lines.pop() ?? "";
    for (const line of lines) {
      if (line.startsWith("data:")) onNews(JSON.parse(line.slice("data:".length)).partition);
    }
  }
}
