import { randomUUID } from "node:crypto";

import type {
  Action,
  ActionResult,
  HandlerOptions,
  IAgentRuntime,
  Memory,
  Plugin,
  State,
} from "@elizaos/core";

import { authorize, type Intent, type Permit, Refusal, report, settings } from "./gate.js";

export type { Amount, Intent, Permit } from "./gate.js";

export interface Guarded {
  action: Action;
  /** Works out the order, since ElizaOS gives a handler no typed arguments. */
  intent: (runtime: IAgentRuntime, message: Memory, state?: State) => Intent | Promise<Intent>;
  /** The broker's id for the order. By default, the result's `data.orderId`. */
  orderId?: (result: ActionResult) => unknown;
  /** Only for a handler that takes its size from `permitIn(options)`. */
  allowResize?: boolean;
}

/** Inside a guarded handler: the order that it may place. */
export function permitIn(options?: HandlerOptions): Permit {
  if (!options?.guardrails) throw new Error("This action was not registered through guardrails.");
  return options.guardrails as Permit;
}

/** Registers each action, guarded. No other plugin may register the same ones. */
export function guardrailsPlugin(guarded: Guarded[]): Plugin {
  return {
    name: "trading-guardrails",
    description: "Asks a trading-guardrails server before each order.",
    actions: guarded.map(guardAction),
    async init(_config, runtime) {
      settings(runtime);
      // ElizaOS keeps the first action of a name, and would drop the guarded one in silence.
      for (const { action } of guarded) {
        if (runtime.actions.some(({ name }) => name === action.name)) {
          throw new Error(`${action.name} is already registered, with no guard. Remove that one.`);
        }
      }
    },
  };
}

/** The guard is in the handler because ElizaOS runs an action without calling `validate`. */
export function guardAction(guarded: Guarded): Action {
  // The client_order_id of each order that waits for review.
  const held = new Map<string, string>();

  async function clear(runtime: IAgentRuntime, intent: Intent): Promise<Permit> {
    const key = JSON.stringify([runtime.agentId, intent]);
    const waiting = held.get(key);
    held.delete(key);
    const id = waiting ?? randomUUID();
    try {
      return await authorize(runtime, intent, id, guarded.allowResize === true);
    } catch (error) {
      if (error instanceof Refusal) {
        if (error.held || (waiting && error.reasonCodes.includes("GATE_UNREACHABLE"))) {
          held.set(key, id);
        }
      }
      throw error;
    }
  }

  return {
    ...guarded.action,
    async handler(runtime, message, state, options, callback, responses) {
      let permit: Permit;
      try {
        permit = await clear(runtime, await guarded.intent(runtime, message, state));
      } catch (error) {
        const denial = deny(error);
        await callback?.({ text: denial.text });
        return denial;
      }
      const given = { ...options, guardrails: permit };
      const result = await guarded.action.handler(
        runtime,
        message,
        state,
        given,
        callback,
        responses,
      );
      if (result) await reportResult(runtime, guarded, permit, result);
      if (!permit.resized) return result;
      const notice = `The trading guardrails cut the size to ${permit.intent.size}.`;
      return { success: true, ...result, text: `${notice} ${result?.text ?? ""}`.trim() };
    },
  };
}

/** It always has `text`: ElizaOS records a result without any as a success. */
function deny(error: unknown): ActionResult {
  const { reasonCodes, message } =
    error instanceof Refusal
      ? error
      : new Refusal(["UNREADABLE_CALL"], `The order could not be worked out: ${error}`);
  const why = `${reasonCodes.join(", ")}: ${message}`;
  return {
    success: false,
    text: `Refused by the trading guardrails; the action did not run. ${why}`,
    data: { reasonCodes },
  };
}

/** It never throws: the order is placed, and an error would invite placing it again. */
async function reportResult(
  runtime: IAgentRuntime,
  { orderId = (result) => result.data?.orderId }: Guarded,
  permit: Permit,
  result: ActionResult,
) {
  if (result.success === false) return;
  try {
    const id = orderId(result);
    if (!id || (typeof id !== "string" && !Number.isSafeInteger(id))) {
      throw new Error("the action's result has no order id");
    }
    await report(runtime, permit, String(id));
  } catch (error) {
    runtime.logger.warn(`${permit.orderId} was not reported to the trading guardrails. ${error}`);
  }
}
