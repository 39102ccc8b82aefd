import shlex

import pytest

from gputui.sources.secrets import masked_command, masked_text, program_name

SECRET = "s3cr3tS3CR3Ts3cr3tS3CR3T"


def masked(line, length=1000):
    return masked_command(shlex.split(line.replace("@@", SECRET)), length)


# fmt: off
LEAKS = [
    "train --token @@", "train --hf-token=@@", "train --api_key @@", "train --apiKey=@@",
    "train --wandb_key @@", "train --password 'two @@'", "train --password -@@",
    "train --client-secret @@", "train --master-key @@", "train --github_pat @@",
    "train --openaiKey @@", "train --wandbkey=@@", "train --dbPwd @@", "serve --api-key a @@ -v",
    "train +logger.wandb.api_key=@@", "jupyter lab --NotebookApp.token=@@",
    "env HF_TOKEN=@@ train", "env AWS_SECRET_ACCESS_KEY=@@ train", "env PGPASSWORD=a,@@ train",
    "train --db postgresql://app:@@@db/runs", "pip install git+https://@@@example.com/a.git",
    "train --data 'https://example.com/a?X-Amz-Signature=@@&b=1'",
    "train --data 'https://example.com/a?b=1&access_token=@@'",
    "train --store 'AccountName=a;AccountKey=@@;x=1'",
    "curl -H 'Authorization: Bearer @@'", "curl -H 'X-Api-Key: @@'", "curl -u app:@@",
    """train --config '{"api_key": "a @@", "lr": 1}'""",
    "mysql -h db -p@@", "sshpass -p @@ ssh db", "wandb login @@", "docker login -u a -p @@",
    "redis-cli -h db -a @@", "notify https://hooks.slack.com/services/T0/B0/@@",
    "train '-----BEGIN RSA PRIVATE KEY-----\nabc\n@@\n-----END RSA PRIVATE KEY-----'",
    "train hf_@@", "train sk-@@", "train ghp_@@", "train eyJabcdefgh.@@.abc",
    "train --db mysql://user:pa/@@@host/db", "train --db mysql://user:12/@@@host/db",
    "train --db=mysql://me@corp:a@b#?:@@@host/db", "train --db 'mysql://user:a @@@host/db'",
    "train --db redis://:a/@@@host", "train --dsn user:@@@tcp(db:3306)/runs",
    "train --secrets @@", "train --secrets a @@", "train --secrets=@@", "train --api-tokens @@",
    "train --tokens @@", "train --creds @@", "train --passwords @@", "obs --streamkey @@",
    "ffmpeg -f flv rtmp://example.com/live2/s3cr3t", "ffmpeg rtmps://example.com:443/app/@@?a=1",
    "ffmpeg 'srt://example.com:9000?streamid=#!::r=s3cr3t,m=publish'",
    "ffmpeg 'srt://example.com:9000?mode=caller&passphrase=s3cr3t'",
    "notify https://example.com/bot123456:@@/send", "notify 'https://example.com/a?code=@@'",
    "notify https://example.com/ping/s3cr3t-0f8fad5b-d9cb-469f-a165-70867728950e",
]
# fmt: on


@pytest.mark.parametrize("line", LEAKS)
def test_secrets_are_masked_as_arguments_and_inside_a_shell_command(line):
    for command in (line, f"sh -c {shlex.quote(line)}"):
        assert "***" in masked(command)
        assert "s3cr3t" not in masked(command)
        assert masked_text(masked(command)) == masked(command)  # Reading masks again.


@pytest.mark.parametrize(
    "line",
    [
        "python train.py --max-tokens 512 --tokenizer gpt2 --num_key_value_heads 8",
        "python train.py --key-file id.pem --passes 3 --monkey 1 --no-auth --lr 3e-4",
        "docker run -u 1000:1000 -p 80:80 image https://example.com:8080/a?b=1",
        "train --tokens 512 --max-new-tokens 64 --secrets-file a.env --special-tokens a,b",
        "pull https://example.com/org/Mixtral-8x22B-Instruct-v0.1/model-00001-of-00059.safetensors",
        "pull https://example.com/a/resolve/9f8a7b6c5d4e3f2a1b0c9d8e7f6a5b4c3d2e1f0a/ResNet50V2",
        "run docker://registry:5000/torch@sha256:ab12 --callback http://example.com:80/a?to=a@b",
        "ffmpeg -i rtmp://example.com/live --master tcp://node1:29500 --mail a@example.com",
    ],
)
def test_ordinary_arguments_stay(line):
    assert masked(line) == line


def test_what_surrounds_a_secret_stays():
    assert masked("sh -c 'HF_TOKEN=@@ train --lr 1'") == "sh -c HF_TOKEN=*** train --lr 1"
    assert masked("serve --api-key @@ @@ --port 1") == "serve --api-key *** --port 1"


def test_a_secret_that_the_cut_divides_is_masked():
    assert (
        masked("train --db postgresql://app:@@@db", length=35)
        == "train --db postgresql://app:***@db"
    )


def test_a_huge_command_line_is_cut():
    assert len(masked_command(["mysql -" * 10_000] * 10_000, 1000)) == 1000


@pytest.mark.parametrize("character", ['"', "'", "\\"])
def test_a_run_of_quotes_after_a_key_option_does_not_hang(character):
    assert masked_command(["serve", "--api-key", "--" + character * 500], 1000) == (
        "serve --api-key ***"
    )


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("/opt/venv/bin/python3.12 -u /home/ml/train.py --lr 1", "train.py"),
        ("python -m vllm.entrypoints.api_server --model a", "vllm.entrypoints.api_server"),
        ("/opt/venv/bin/python /opt/venv/bin/vllm serve a", "vllm"),
        ("python -c import a.py", "python"),
        ("python -X a.py b.py", "python"),
        ("python - a.py", "python"),
        ("python --config=a.py", "python"),
        ("bash -c run.sh a", "bash"),
        ("./render scene.py", "render"),
        ("VLLM::Worker_TP0", "VLLM::Worker_TP0"),
        ("worker[project=a/b]", "worker"),
        (r"C:\Program Files\Blender\blender.exe a.blend", "blender.exe"),
        (r"C:\tools\run a.exe", "run"),
        ("", ""),
    ],
)
def test_a_programs_name_is_useful_and_holds_no_argument(command, name):
    assert program_name(command) == name


def test_a_password_that_reads_like_a_port_and_a_path_is_masked():
    masked = masked_command(["train", "--db", "mysql://first.last:1234/ab@host/db"], 1000)
    assert masked == "train --db mysql://first.last:***@host/db"
