import pytest

from spark_derand import cli


@pytest.fixture
def command(spark, tmp_path, monkeypatch, capsys, policy, loans):
    """Runs a command in a folder that holds policy.json and loans.parquet. Gives all that it printed."""
    monkeypatch.chdir(tmp_path)
    policy.save("policy.json")
    loans.to_parquet("loans.parquet")

    def run(line, *more, status=0):
        code = cli.run([*line.split(), *more])
        printed = "".join(capsys.readouterr())
        assert code == status, printed
        assert "\tat " not in printed and "Traceback" not in printed
        return printed

    return run


@pytest.fixture
def label(command):
    return lambda flags, *more, status=0: command(f"label --policy policy.json --id id {flags}", *more, status=status)


@pytest.fixture
def stored(spark, tmp_path):
    def load(name, format="delta"):
        return spark.read.options(header=True).format(format).load(str(tmp_path / name))

    return load
