"""Mistakes that are caught before any broker is asked."""

import pytest

from rp_connect import rabbit

SERVER = rabbit.RabbitServerDetails(False, "127.0.0.1", 1, "me", "hunter2", "")


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({"urls": ["amqp://me:hunter2/@127.0.0.1:1"]}, "URL 1 is not of the form"),
        ({"urls": []}, "URL 1 is not of the form"),
        ({"tls": {"enabled": True}}, "write amqps://"),
        ({"nack_reject_patterns": ["("]}, "nack_reject_patterns"),
        ({"prefetch_count": 70000}, "65535"),
        ({"stream_offset": "earliest"}, "expected first, last, next"),
        ({"stream_offset": "first", "nack_reject_patterns": ["x"]}, "a stream has no dead letters"),
    ],
)
def test_a_bad_input_stops_the_start(fields, complaint, run_config):
    result = run_config({"input": {"amqp_0_9": {"urls": ["amqp://me:hunter2@127.0.0.1:1"], "queue": "q"} | fields}})
    assert result.returncode != 0
    assert complaint in result.stdout + result.stderr
    assert "hunter2" not in result.stdout + result.stderr


def test_passwords_are_not_shown(run_config):
    result = run_config(
        {"input": {"amqp_0_9": {"urls": ["amqp://me:hunter2@127.0.0.1:1"], "queue": "q"}}}, command="echo"
    )
    assert "amqp_0_9" in result.stdout
    assert "hunter2" not in result.stdout + repr(SERVER)


def test_latest_is_never_published_as_a_version():
    with pytest.raises(ValueError, match="got 'latest'"):
        rabbit.BasicPublisher(SERVER, 0, 0).publish_message("", "q", b"{}", "subject", "latest")


def test_incomplete_settings_are_named(settings, monkeypatch):
    monkeypatch.delenv("SETTINGS_MODULE", raising=False)
    with pytest.raises(ValueError, match="SETTINGS_MODULE"):
        rabbit.RabbitStack()
    with pytest.raises(ValueError, match="must set RABBITMQ_SERVERS"):
        rabbit.RabbitStack(settings()).bring_stack_up()
    with pytest.raises(ValueError, match="no PROCESSORS"):
        rabbit.RabbitStack(settings(RABBITMQ_SERVERS=[rabbit.RabbitConfig(SERVER, "q")])).bring_stack_up()


def test_an_async_processor_is_refused(settings):
    class Processor(rabbit.BaseProcessor):
        instantiate = staticmethod(lambda *_: Processor())

        async def process(self, message):
            return False

    name = settings(RABBITMQ_SERVERS=[rabbit.RabbitConfig(SERVER, "q")], PROCESSORS={"s": Processor})
    with pytest.raises(TypeError, match="plain function"):
        rabbit.RabbitStack(name).bring_stack_up()
