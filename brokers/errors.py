"""How a call to a broker can fail. A message never holds a credential."""


class BrokerError(Exception):
    """The call gave no usable answer. It is never to be read as an empty one."""


class BrokerUnavailable(BrokerError):
    """A timeout, a server fault or an unreadable reply. An order may have been taken."""


class BrokerRefused(BrokerError):
    """The broker understood the call and said no. An order was not taken."""


class LoginExpired(BrokerRefused):
    """The broker no longer accepts the account's credentials."""
