"""What the adapters for Tradier, tastytrade and Schwab have in common. It is not a venue."""
