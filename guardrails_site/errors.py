class Refused(Exception):
    """A use case will not do what was asked. The message tells the person why."""


def require_reason(reason: str) -> str:
    if not reason.strip():
        raise Refused("Give a reason. It goes on the record.")
    return reason.strip()
