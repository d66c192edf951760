"""What this package raises."""


class TransientRabbitError(Exception):
    """Trying again later may work. A processor raises it to have its message requeued."""

    def __init__(self, message: str = "") -> None:
        super().__init__(message)
        self.message = message


class InvalidMessageError(ValueError):
    """A message can never be read: its headers, its schema or its body are at fault."""


class UnknownSchemaError(InvalidMessageError):
    """The registry has no such subject or version, or not as Avro."""


class RuleError(InvalidMessageError):
    """A schema has a rule that its clients must run, such as one that encrypts a field."""


class InvalidRecordError(ValueError):
    """A record cannot be written under its schema. The `amqp_0_9` output knows this class by name."""


class PublishError(Exception):
    """The broker did not confirm a message, or no queue took it."""


def describe(error: BaseException) -> str:
    """Return a library's error on one line, cut short, since some quote a whole record or schema."""
    text = " ".join(str(error).split()) or type(error).__name__
    return text if len(text) <= 500 else f"{text[:500]}..."
