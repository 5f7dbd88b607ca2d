"""What the command line does before Spark starts."""

import json
import os
import re
import subprocess
import sys
import tomllib

import msgspec
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import spark_derand as sd
from spark_derand import cli, config
from tests.helpers import ROOT

EXAMPLES = sorted((ROOT / "conf").glob("*.toml"))


def load(kind, path, **flags):
    return config.decode(kind, config.from_file(kind, str(path), flags))


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.name)
def test_each_example_gives_the_settings_that_it_shows(path):
    document = tomllib.loads(path.read_text())
    sections = [name for name in document if name in config.COMMANDS]
    assert sections
    for name in sections:
        found = msgspec.to_builtins(load(config.COMMANDS[name], path))
        for key, value in ({"policy": document["policy"], "id": document["id"]} | document[name]).items():
            if key == "features":
                assert [f if isinstance(f, str) else f["name"] for f in found[key]] == [
                    f if isinstance(f, str) else f["name"] for f in value
                ]
            else:
                assert found[key] == value


def test_the_databricks_job_calls_our_entry_point_with_flags_that_parse():
    import yaml

    (job,) = yaml.safe_load((ROOT / "conf" / "databricks-job.yml").read_text())["resources"]["jobs"].values()
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    commands = []
    for task in (task["python_wheel_task"] for task in job["tasks"]):
        assert task["package_name"] == project["name"] and task["entry_point"] in project["scripts"]
        flags = vars(cli.parser().parse_args(task["parameters"]))
        commands.append(flags.pop("command"))
        assert flags.pop("config") is None
        config.decode(config.COMMANDS[commands[-1]], flags)
    assert commands == ["label", "audit"] and job["schedule"]


def test_flags_override_sections_which_override_shared_keys(tmp_path):
    path = tmp_path / "job.toml"
    path.write_text(
        '\ufeffinput = "a"\r\npolicy = "p"\ndraws = 5\n[fit]\ninput = "b"\nfeatures = ["x", '
        '{type = "vector", name = "v", bits = 8}]'
    )
    found = load(config.Fit, path, draws="7")
    assert (found.input, found.policy, found.draws, found.features) == ("b", "p", 7, ["x", sd.Vector("v", bits=8)])


def test_a_shared_key_does_not_reach_a_command_where_it_means_something_else(tmp_path):
    path = tmp_path / "job.toml"
    path.write_text('input = "a"\nid = "id"\nfeatures = ["x"]\nwidth = 2.0\nseed = 12345')
    audit = load(config.Audit, path, policy="p")
    assert (audit.features, audit.width, audit.seed) == (None, None, 0)
    assert load(config.Audit, path).features == ["x"]  # With no policy, they are the only metric.
    assert load(config.Explain, path, policy="p", row="{}").input is None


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
    (tmp_path / "job.toml").write_text(text)
    assert cli.run(["fit", "--config", str(tmp_path / "job.toml"), "--input", "i", "--policy", "p", *flags]) == 2
    assert re.search(message, capsys.readouterr().err)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from(EXAMPLES), st.integers(0, 2000), st.integers(0, 9), st.binary(max_size=4))
def test_damaged_settings_are_refused_or_read_as_toml_reads_them(tmp_path, example, at, removed, added):
    content = example.read_bytes()
    (tmp_path / "job.toml").write_bytes(
        damaged := content[: at % len(content)] + added + content[at % len(content) + removed :]
    )
    try:
        document = tomllib.loads(damaged.decode("utf-8-sig"))
    except ValueError:
        with pytest.raises(sd.SettingsError, match="not a TOML file"):
            load(config.Label, tmp_path / "job.toml")
        return
    try:
        found = load(config.Label, tmp_path / "job.toml")
    except sd.SettingsError as error:
        assert document != tomllib.loads(content.decode()), error
    else:
        assert all(getattr(found, key) == value for key, value in document.get("label", {}).items())


@pytest.mark.newest
def test_local_files_need_no_java_and_a_missing_java_gets_one_sentence(tmp_path, loans, policy):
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
    loans.to_csv(tmp_path / "loans.csv", index=False)
    assert "Decided 4,000" in run("label", "--input", tmp_path / "loans.csv", "--output", tmp_path / "out.csv").stdout
    failed = run("label", "--input", "a", "--output", "b")
    assert failed.returncode == 2 and "needs Java" in failed.stderr and failed.stderr.count("\n") == 1


def test_the_spark_route_imports_without_py4j():
    """A Connect client has none, so no module of ours may ask for it."""
    for path in (ROOT / "spark_derand").rglob("*.py"):
        assert not re.search(r"^\s*(from|import) py4j", path.read_text(), re.M), path
