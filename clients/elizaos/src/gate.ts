/** The two calls to the server. Anything but a plain yes is a Refusal. */

import type { IAgentRuntime } from "@elizaos/core";

/** Use a decimal string for anything that a JavaScript number cannot hold exactly. */
export type Amount = string | number;

/** docs/api.md explains the fields. */
export interface Intent {
  symbol?: string;
  legs?: { symbol: string; side: "buy" | "sell" }[];
  side: "buy" | "sell";
  size: Amount;
  order_type: "market" | "limit" | "stop" | "stop_limit";
  limit_price?: Amount;
  stop_price?: Amount;
  time_in_force?: "day" | "gtc" | "ioc" | "fok";
  account?: string;
  expected_position?: Amount;
  reduce_only?: boolean;
  stop_loss?: Amount;
  take_profit?: Amount;
  leverage?: Amount;
  strategy?: string;
  plan_id?: string;
  rationale?: string;
}

export interface Permit {
  orderId: string;
  /** The order to place: what was asked for, with the size that was allowed. */
  intent: Intent;
  resized: boolean;
  /** Send it to the broker as the order's client id. */
  brokerClientOrderId: string | null;
}

export class Refusal extends Error {
  constructor(
    readonly reasonCodes: string[],
    message: string,
    readonly held = false,
  ) {
    super(message.replace(/tg_[\w-]{43}/g, "tg_removed"));
  }
}

type Reply = Record<string, unknown>;

const TIMEOUT_MS = 35_000;

const isReply = (value: unknown): value is Reply =>
  typeof value === "object" && value !== null && !Array.isArray(value);

const notUnderstood = () =>
  new Refusal(
    ["GATE_NOT_UNDERSTOOD"],
    "The server's reply is not one that this plugin understands.",
  );

export function settings(runtime: IAgentRuntime): { root: string; key: string } {
  const read = (name: string) => String(runtime.getSetting(name) ?? process.env[name] ?? "").trim();
  const [url, key] = [read("GUARDRAILS_URL"), read("GUARDRAILS_API_KEY")];
  if (!/^https?:\/\/[^\s@?#]+$/.test(url) || !/^[!-~]+$/.test(key)) {
    throw new Refusal(
      ["CLIENT_MISCONFIGURED"],
      "Set GUARDRAILS_URL to the server's root, and GUARDRAILS_API_KEY to the agent's key.",
    );
  }
  return { root: `${url.replace(/(\/api\/v1)?\/*$/, "")}/api/v1`, key };
}

async function post(runtime: IAgentRuntime, path: string, fields: object): Promise<Reply> {
  const { root, key } = settings(runtime);
  // JSON would write NaN as null, which the server reads as a field left out.
  const body = JSON.stringify(fields, (_, value) =>
    typeof value === "number" ? String(value) : value,
  );
  const response = await fetch(root + path, {
    method: "POST",
    headers: { Authorization: `Bearer ${key}`, "Content-Type": "application/json" },
    body,
    redirect: "manual",
    signal: AbortSignal.timeout(TIMEOUT_MS),
  }).catch(() => {
    throw new Refusal(["GATE_UNREACHABLE"], "The guardrails server did not answer.");
  });
  const reply: unknown = await response.json().catch(() => null);
  if (!isReply(reply)) throw notUnderstood();
  if (response.status !== 200) throw refusalIn(reply);
  return reply;
}

function refusalIn({ allowed, outcome, reason_codes, message, max_size }: Reply): Refusal {
  if (allowed !== false || !Array.isArray(reason_codes) || typeof message !== "string") {
    return notUnderstood();
  }
  const codes = reason_codes.map(String);
  if (outcome === "review") {
    const advice = "Ask for the same order to check on it. It runs once a person has approved it.";
    return new Refusal(codes, `${message} ${advice}`, true);
  }
  return new Refusal(codes, max_size ? `${message} max_size=${max_size}` : message);
}

export async function authorize(
  runtime: IAgentRuntime,
  intent: Intent,
  client_order_id: string,
  allow_resize: boolean,
): Promise<Permit> {
  const reply = await post(runtime, "/authorize", { ...intent, client_order_id, allow_resize });
  if (reply.allowed !== true) throw refusalIn(reply);

  const { order } = reply;
  if (reply.outcome !== "allowed" || reply.would_allow !== true || !isReply(order)) {
    throw notUnderstood();
  }
  const { id, size, broker_client_order_id: wireId } = order;
  if (typeof id !== "string" || typeof size !== "string") throw notUnderstood();
  const resized = reply.modified_intent !== null;
  const sized = resized
    ? allow_resize && Number(size) > 0 && Number(size) < Number(intent.size)
    : Number(size) === Number(intent.size);
  const unused =
    order.state === "authorized" && order.cancel_requested === false && !order.broker_order_id;
  if (!sized || !unused || order.side !== intent.side.toLowerCase()) throw notUnderstood();
  return {
    orderId: id,
    intent: resized ? { ...intent, size } : intent,
    resized,
    brokerClientOrderId: typeof wireId === "string" ? wireId : null,
  };
}

export async function report(runtime: IAgentRuntime, permit: Permit, brokerOrderId: string) {
  const path = `/orders/${encodeURIComponent(permit.orderId)}/report`;
  await post(runtime, path, { broker_order_id: brokerOrderId });
}
