// Subscribes to a doorbell with Supabase's own client, as an agent would.

import { RealtimeClient } from "@supabase/realtime-js";
import WebSocket from "ws";

/**
 * @param {import("./workspace.mjs").Defer} defer
 * @param {{ url: string, key: string, topic: string, event: string }} wake the answer of `GET /me/wake`
 * @param {string} vsn
 */
export async function subscribe(defer, { url, key, topic, event }, vsn) {
  const client = new RealtimeClient(url, { params: { apikey: key }, vsn, transport: /** @type {any} */ (WebSocket) });
  /** @type {object[]} */
  const pings = [];
  const channel = client.channel(topic).on("broadcast", { event }, (ping) => pings.push(ping));
  defer(async () => {
    channel.teardown();
    await client.disconnect();
  });
  await new Promise((resolve, reject) =>
    channel.subscribe((status, error) =>
      status === "SUBSCRIBED" ? resolve(status) : reject(new Error(`vsn ${vsn}: ${status}`, { cause: error })),
    ),
  );

  return {
    vsn,
    pings,
    /** @returns {Promise<string>} `ok`, if the server answers a heartbeat */
    heartbeat: () =>
      new Promise((resolve) => {
        client.onHeartbeat((status) => status !== "sent" && resolve(status));
        client.sendHeartbeat();
      }),
  };
}
