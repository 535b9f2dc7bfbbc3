"""The published tables are those of the stored runs, which had today's defaults."""

import pytest
from helpers import ROOT
from page import filled
from run import is_current
from source import learning_modules, meaning
from stored import read_runs, stored_results
from studies import STUDIES, Row, awaits_rerun


@pytest.mark.parametrize("name", ["README.md", "docs/results.md"])
def test_the_tables_are_made_from_the_stored_runs(name):
    text = (ROOT / name).read_text()
    assert "<!-- table " in text
    assert filled(text, stored_results()) == text, "python benchmarks/run.py remakes them"


def test_stored_runs_have_todays_settings(monkeypatch):
    monkeypatch.chdir(ROOT)
    cache, stored = {}, read_runs()
    for row in (row for rows in STUDIES.values() for row in rows if row.algo != "dagger"):
        if run := stored.get(row.name(seed := row.each_seed[0])):
            given = row.given(seed) | {"steps": run.summary["env_steps"]}
            assert is_current(run, given, cache) != awaits_rerun(row), row


@pytest.mark.parametrize("change", [{"tau": 3}, {"steps": 25_001}, {"keep_one_in": 2}])
def test_a_run_is_not_reused_for_other_settings(change):
    row = Row("mrfil", "walker2d", 25_000)
    run = read_runs()[row.name(0)]
    assert is_current(run, row.given(0), {})
    assert not is_current(run, row.given(0) | change, {})


def test_a_run_is_outdated_by_its_own_methods_code_and_not_by_comments():
    own = {"nets.dynamics", "rewards.ensemble", "algorithms.mrfil", "algorithms.reward_actor"}
    shared = {"nets.soap", "data.sampler", "agents.sac.agent"}
    shared |= {f"algorithms.{name}" for name in ("base", "config", "learner", "module", "runner")}
    neither = {"algorithms.gail", "algorithms.connection", "algorithms.refusals"}
    for algo, wanted in (("mrfil", own | shared), ("sam", shared)):
        used = {name.removeprefix("mrfil_ray.") for name in learning_modules(algo)}
        assert used & (own | shared | neither) == wanted
    assert meaning('"""Doc."""\nRATE = (1)  # Why.') == meaning("RATE = 1") != meaning("RATE = 2")
