import json
import logging
import sys

import pytest

from cukiln import logs
from cukiln.settings import Settings

SETTINGS = Settings(
    admin_token="the-admins-own",
    database_url="postgresql://cukiln:p%40ss-of-the-db@127.0.0.1/cukiln",
    git_credentials="https://127.0.0.1/team=someone:forge-secret,https://127.0.0.1/b=bare-secret",
)


@pytest.mark.parametrize("style", ["json", "text"])
@pytest.mark.parametrize(
    ("text", "secret"),
    [
        ("redis://:hunter2@127.0.0.1/0 is down", "hunter2"),
        ("https://me:a@b@127.0.0.1/x", "a@b"),
        ("https://127.0.0.1/t/mirror-key/conda-forge", "mirror-key"),
        ("Authorization: Bearer abcdefgh123", "abcdefgh123"),
        ("got ckl_a-B_9", "a-B_9"),
        ("/builds/x?code=once&a=b", "once"),
        ("host=db password=short", "short"),
        ("it was the-admins-own", "the-admins-own"),
        ("it was p@ss-of-the-db", "ss-of-the-db"),
        ("it was forge-secret", "forge-secret"),
        ("it was bare-secret", "bare-secret"),
    ],
)
def test_no_secret_reaches_a_message_a_field_or_a_traceback(style, text, secret):
    try:
        raise ValueError(text)
    except ValueError:
        fields = {"msg": "Saw %s", "args": (text,), "path": text, "exc_info": sys.exc_info()}
    line = logs.Formatter(style, logs.secrets_in(SETTINGS)).format(logging.makeLogRecord(fields))
    assert secret not in line
    assert line.count("***") == 3


def test_a_record_is_one_line_of_json():
    record = logging.makeLogRecord({"msg": 'a\n"b"\udc80', "build": "abc", "levelname": "INFO"})
    (line,) = logs.Formatter("json", []).format(record).splitlines()
    assert json.loads(line).items() >= {"message": record.msg, "build": "abc"}.items()
