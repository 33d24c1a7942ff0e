import pytest

from rlmodel_studio.gui.upgrade.dialog import UpgradeDialog
from tests.cases import case


def opened(studio, name):
    studio.drop(case(name).checkpoint)
    studio.window.commands.upgrade()
    studio.settle()
    return studio.window.findChild(UpgradeDialog)


@pytest.mark.ray
def test_the_report_follows_the_form_and_then_the_checkpoint_is_written(studio):
    dialog = opened(studio, "ray2.34-ppo-torch-multi-agent")
    assert "Supply env again" in dialog.report.needs.text() and "--" not in dialog.report.needs.text()

    dialog.form.agents.setText("nonsense")
    assert "is not AGENT=POLICY" in dialog.status.text() and not dialog.ok.isEnabled()
    dialog.form.agents.setText("red_* = scout")
    dialog.form.counts["num_env_runners"].setValue(3)
    dialog.form.settings.setText("gamma=0.875; lr = 1e-3")
    studio.settle()
    assert "policy_mapping_fn" not in dialog.report.needs.text()
    assert not dialog.form.out.exists()

    dialog.ok.click()
    studio.settle()
    assert dialog.status.text().startswith("Restored in Ray")
    written = (dialog.form.out / "config.py").read_text()
    assert all(setting in written for setting in ("num_env_runners=3", "gamma=0.875", "lr=0.001"))
    assert str(dialog.form.out) in dialog.usage.toPlainText()


def test_missing_spaces_are_asked_for(studio):
    found = case("ray0.8-ppo-tf-lstm")
    dialog = opened(studio, found.folder.name)
    assert dialog.questions.isVisible() and not dialog.ok.isEnabled()
    dialog.questions.observations.setText(found.about_policy["observation_space"])
    dialog.questions.actions_space.setText(found.about_policy["action_space"])
    dialog.questions.confirm.click()
    studio.settle()
    assert dialog.ok.isEnabled() and "upgraded_module" in dialog.plan.sources


def test_an_algorithm_that_is_gone_is_refused_with_the_reason(studio):
    dialog = opened(studio, "ray1.13-td3-tf-pendulum")
    assert "no longer has TD3" in dialog.status.text() and not dialog.ok.isEnabled()
