"""What the command line does before Spark starts."""

import contextlib
import json
import os
import subprocess
import sys
import tomllib

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import spark_derand as sd
from spark_derand import cli, config
from tests.helpers import ROOT

EXAMPLES = sorted((ROOT / "conf").glob("*.toml"))


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.name)
def test_each_example_loads(path):
    sections = [name for name in tomllib.loads(path.read_text()) if name in config.COMMANDS]
    assert sections
    for name in sections:
        assert isinstance(config.load(config.COMMANDS[name], str(path), {}), config.COMMANDS[name])


def test_the_databricks_job_calls_our_entry_point_with_flags_that_parse():
    import yaml

    (job,) = yaml.safe_load((ROOT / "conf" / "databricks-job.yml").read_text())["resources"]["jobs"].values()
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    commands = []
    for task in (task["python_wheel_task"] for task in job["tasks"]):
        assert task["package_name"] == project["name"] and task["entry_point"] in project["scripts"]
        flags = vars(cli.parser().parse_args(task["parameters"]))
        commands.append(flags.pop("command"))
        config.load(config.COMMANDS[commands[-1]], flags.pop("config"), flags)
    assert commands == ["label", "audit"] and job["schedule"]


def test_flags_override_sections_which_override_shared_keys(tmp_path):
    path = tmp_path / "job.toml"
    path.write_text(
        '\ufeffinput = "a"\r\npolicy = "p"\ndraws = 5\n[fit]\ninput = "b"\nfeatures = ["x", '
        '{type = "vector", name = "v", bits = 8}]'
    )
    found = config.load(config.Fit, str(path), {"draws": "7"})
    assert (found.input, found.policy, found.draws, found.features) == ("b", "p", 7, ["x", sd.Vector("v", bits=8)])


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        ('polcy = "p"', [], "no setting \"polcy\".*Did you mean 'policy'"),
        ("[fit]\nmode = 1", [], r'no setting "mode" in \[fit\]'),
        ("draws = 'many'", [], r"Expected `int`.*draws"),
        ("features = [{type = 'number', name = 'x', width = -1}]", [], "width is -1"),
        ("input = ", [], "not a TOML file.*end of document"),
        ("", ["--tolerence", "1"], "Did you mean '--tolerance'"),
        ("", ["--draws", "0"], "draws is 0"),
        ("", ["--report", "p"], "named twice"),
    ],
)
def test_bad_settings_exit_with_2(tmp_path, capsys, text, flags, message):
    import re

    (tmp_path / "job.toml").write_text(text)
    assert cli.run(["fit", "--config", str(tmp_path / "job.toml"), "--input", "i", "--policy", "p", *flags]) == 2
    assert re.search(message, capsys.readouterr().err)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from(EXAMPLES), st.integers(0, 2000), st.integers(0, 9), st.binary(max_size=4))
def test_damaged_settings_give_our_error_or_load(tmp_path, example, at, removed, added):
    content = example.read_bytes()
    (tmp_path / "job.toml").write_bytes(content[:at] + added + content[at + removed :])
    for kind in config.COMMANDS.values():
        with contextlib.suppress(sd.DerandError):
            assert isinstance(config.load(kind, str(tmp_path / "job.toml"), {}), kind)


def test_explain_and_sql_need_no_java_and_a_missing_java_gets_one_sentence(tmp_path, loans, policy):
    policy.save(tmp_path / "policy.json")
    environment = {key: value for key, value in os.environ.items() if key not in ("JAVA_HOME", "SPARK_REMOTE")} | {
        "PATH": ""
    }

    def run(*arguments):
        command = [sys.executable, "-m", "spark_derand.cli", *arguments, "--policy", str(tmp_path / "policy.json")]
        return subprocess.run(command, env=environment, capture_output=True, text=True, cwd=ROOT)

    row = loans.head(1).to_dict("records")[0]
    assert (
        run("explain", "--row", json.dumps(row), "--json", str(tmp_path / "why.json")).stdout
        == f"{policy.explain(row)}\n"
    )
    assert json.loads((tmp_path / "why.json").read_text()) == policy.explain(row)
    assert run("sql").stdout == policy.to_sql() + "\n"
    failed = run("label", "--input", "a", "--output", "b")
    assert failed.returncode == 2 and "needs Java" in failed.stderr and failed.stderr.count("\n") == 1
