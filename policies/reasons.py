"""Why an order is blocked or held. The codes are a public contract."""

from enum import StrEnum, auto


class Reason(StrEnum):
    @staticmethod
    def _generate_next_value_(name: str, *_: object) -> str:
        return name

    INVALID_INTENT = auto()
    UNKNOWN_INSTRUMENT = auto()
    UNSUPPORTED_ORDER = auto()
    OFF_INCREMENT = auto()
    ORDER_BELOW_MINIMUM = auto()
    NO_POLICY = auto()
    SHADOW_MODE = auto()
    CONTROL_FAILED = auto()
    HALTED = auto()
    RECONCILE_STALE = auto()
    SELFTEST_STALE = auto()
    POSITION_DRIFT = auto()
    AGENT_VIEW_MISMATCH = auto()
    UNKNOWN_ORDER_PENDING = auto()
    CREDENTIAL_EXPIRING = auto()
    QUOTE_STALE = auto()
    MARKET_CLOSED = auto()
    SYMBOL_NOT_ALLOWED = auto()
    ASSET_CLASS_NOT_ALLOWED = auto()
    STRATEGY_NOT_ALLOWED = auto()
    SHORT_NOT_ALLOWED = auto()
    LEVERAGE_OVER_MAX = auto()
    INSUFFICIENT_CASH = auto()
    CLOSE_EXCEEDS_POSITION = auto()
    NOT_A_CLOSE = auto()
    NO_POSITION = auto()
    DUPLICATE_ORDER = auto()
    PRICE_OUTSIDE_COLLAR = auto()
    ORDER_OVER_CAP = auto()
    POSITION_OVER_MAX_SIZE = auto()
    STRATEGY_OVER_CAP = auto()
    FACTOR_OVER_CAP = auto()
    PORTFOLIO_OVER_CAP = auto()
    DAILY_SPEND_OVER_CAP = auto()
    WEEKLY_SPEND_OVER_CAP = auto()
    MONTHLY_SPEND_OVER_CAP = auto()
    RATE_LIMIT = auto()
    AGENT_SUSPENDED = auto()
    DAILY_LOSS_LIMIT = auto()
    REVIEW_REQUIRED = auto()
    REVIEW_NOT_APPROVED = auto()
    AUTHORIZATION_ENDED = auto()
