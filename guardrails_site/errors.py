class Refused(Exception):
    """A use case will not do what was asked. The message tells the person why."""
