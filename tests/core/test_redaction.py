import pytest

from soakd.core.errors import Refusal
from soakd.core.loading import split_command
from soakd.core.redaction import redact, separate_secrets, without_secrets


@pytest.mark.parametrize(
    ("target", "secret"),
    [
        ("sqlalchemy:postgresql://me:s3%40c/ret@db/x", "s3%40c/ret"),
        ("sqlalchemy:postgresql://me@db/x?sslpassword=s3cret&sslmode=require", "s3cret"),
        ("exec:env 'DB_PASSWORD=s3 c&ret' ./game", "s3 c&ret"),
        ("exec:env AWS_SECRET_ACCESS_KEY=s3cret ./game", "s3cret"),
        ("exec:./game --api-key s3cret --level 2", "s3cret"),
        ("exec:./game --pass=s3cret", "s3cret"),
        ("exec:java -Ddb.password=s3cret Game", "s3cret"),
        ("exec:./game redis://:s3@cret@cache/0", "s3@cret"),
        ("exec:./game 'Server=db;Pwd=s3cret;Uid=me'", "s3cret"),
        ("exec:./game \"host=db password='s3 cret' user=me\"", "s3 cret"),
        ("exec:./game -H 'Authorization: Bearer s3cret'", "s3cret"),
        ("exec:sh -c 'cd game && ./run --token s3cret'", "s3cret"),
        ("exec:./game --token s3cret 'unclosed", "s3cret"),
        ("exec:env PASS=s3cret ./game", "s3cret"),
        ("exec:env PGPASS=s3cret ./game", "s3cret"),
        ("exec:env SHOP_KEY=sk_s3Qz81LmWx04TbNc77 ./game", "sk_s3Qz81LmWx04TbNc77"),
        ("exec:./game db://host/x?pwd=s3cret", "s3cret"),
        ("exec:./game -H 'X-Api-Key: s3cret'", "s3cret"),
        ("exec:./game -H 'Authorization: Basic s3cret'", "s3cret"),
        ("""exec:./game '{"password":"s3 cret"}'""", "s3 cret"),
        ("""exec:sh -c './run --password "s3 cret"'""", "s3 cret"),
        ("exec:./game 'password=s3cret host=db'", "s3cret"),
        ("exec:sh -c 'API_TOKEN=s3cret ./run --level 2'", "s3cret"),
        ("exec:./game --password '$s3cret'", "$s3cret"),
        ("sqlalchemy:postgresql://me:12/s3cret@db/x", "12/s3cret"),
    ],
)
def test_a_secret_is_taken_out_of_a_target(target, secret):
    stored, secrets = separate_secrets(target)
    assert secrets == [secret]
    assert "s3" not in stored and "ret" not in stored.replace("secret", "")
    assert stored == without_secrets(target.replace("s3", "other")) == without_secrets(stored)


@pytest.mark.parametrize(
    "target",
    [
        'exec:node  "my game.js" --secret-level 3 --tokens=5 --token-file t --bypass x',
        "exec:env PWD=/games ./game --no-password --url http://host:80/x",
        "sqlalchemy:postgresql://me@db:5432/x?sslkey=client.key",
        "pygame:token=1.py",
        "exec:./game --key left --pass 2 --tokens 5 --max-token 5",
        "exec:./game --token red --secret=true --render-pass shadow",
        "exec:./game --level-key dungeon_level_02_boss --no-password level1.json",
        "exec:./game --title 'Ring bearer quest' ws://localhost:9000/room?user=a@b.example",
        """exec:sh -c './game --token $TOKEN --password "$(cat p)" db://me:$PW@host'""",
    ],
)
def test_a_target_without_a_secret_is_stored_as_it_was_typed(target):
    assert separate_secrets(target) == (target, [])


@pytest.mark.parametrize(
    "argument",
    ["--password 123", "--api-key abc", "--auth-token=abc", "--db-pass soak", "--pass 1234"],
)
def test_a_weak_secret_is_still_one(argument):
    assert without_secrets(f"exec:./game {argument}").endswith("[redacted]'")


def test_a_stored_command_that_lacks_its_secret_is_not_run():
    with pytest.raises(Refusal, match="give the whole command"):
        split_command(without_secrets("exec:./game --token s3cret").removeprefix("exec:"))


def test_a_short_secret_counts_only_as_a_word():
    said = redact("soak soakd xlong-secretx", ["soak", "long-secret", ""])
    assert said == "[redacted] soakd x[redacted]x"
