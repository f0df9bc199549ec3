// Stands in for the reader's own code in the docs' snippet.

import type { Intent } from "trading-guardrails-elizaos";

export async function submit(order: Intent, clientId: string | null): Promise<string> {
  return `${order.symbol}-${clientId}`;
}
