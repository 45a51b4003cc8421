"""Every shipped experiment and sweep composes, and gives the papers' settings."""

import csv

import pytest

from eksr.cli import main
from eksr.pipeline.config import CONF, resolve
from eksr.pipeline.stages import judges, main_stage

NOT_TRAINED_HERE = ("hr", "bicubic", "cowc_x4_swinir ldl trained on DF2K")


@pytest.fixture
def configs(monkeypatch):
    def compose(*overrides):
        seen = []
        monkeypatch.setattr(
            "eksr.cli.hydra_app._run_and_show", lambda _, c: seen.append(resolve(c))
        )
        assert main(["train", *overrides]) == 0
        return seen

    return compose


def names(group):
    return sorted(file.stem for file in (CONF / group).glob("*.yaml"))


def terms(config):
    loss = main_stage(config, "data").recipe["loss"].values()
    return {term["_target_"].rpartition(".")[2]: term["weight"] for term in loss}


@pytest.mark.parametrize("name", names("experiment"))
def test_every_experiment_plans_and_takes_other_data(configs, name):
    [config] = configs(f"+experiment={name}", "dataset=auto", "dataset.root=mine")
    assert judges(config, "data", main_stage(config, "data")) or name.endswith("cpu")
    assert config["dataset"]["tile_size"] is None
    assert name in ("demo", "detector") or f"_x{config['scale']}_" in name


@pytest.mark.parametrize("name", [name for name in names("sweep") if "table" in name])
def test_every_sweep_has_exactly_its_tables_rows(configs, name):
    jobs = configs(f"+sweep={name}", "seed=1", "data_dir=elsewhere")
    table = (CONF.parent / f"experiments/published/{name}.csv").read_text().splitlines()
    rows = [row["row"] for row in csv.DictReader(table)]
    expected = [row for row in rows if row.rpartition(": ")[2] not in NOT_TRAINED_HERE]
    assert sorted(job["row_name"] for job in jobs) == sorted(expected)
    assert all(job["job"]["as_published"] for job in jobs)
    plans = {(main_stage(j, j["job"]["choices"]["dataset"]).key, str(j["detector"])) for j in jobs}
    assert len(plans) == len(jobs)


def test_the_strategies_share_their_start_their_steps_and_a_judge_unlike_the_guide(configs):
    every = configs("+sweep=nwpu_strategies")
    jobs = {job["row_name"]: job for job in every if job["seed"] == 0}
    seeds = [{job["seed"] for job in every if job["row_name"] == name} for name in jobs]
    assert seeds == [{0, 1, 2}] * 5 + [{0}] * 3
    stages = {name: main_stage(job, "data") for name, job in jobs.items()}
    assert len({stage.key for stage in stages.values()}) == 8
    assert len({main_stage(job, "data").needs["init_weights"].key for job in every}) == 1
    assert {job["steps"] for job in jobs.values()} == {2000}
    assert len({judges(jobs[name], "data", stages[name])["hr"].key for name in jobs}) == 1
    judge, guide = (jobs["guided"][role]["network"] for role in ("detector", "guide"))
    assert judge["_target_"] != guide["_target_"] and judge["backbone"] != guide["backbone"]
    assert [len(terms(job)) for job in jobs.values()] == [1, 2, 2, 3, 2, 3, 4, 4]


def test_the_recommended_experiment_is_the_training_that_was_measured(configs):
    [recommended] = configs("+experiment=guided_x4_cpu", "dataset.root=mine")
    [measured] = configs("+row/strategy=guided")
    assert main_stage(recommended, "data").key == main_stage(measured, "data").key


def test_the_other_claims_share_the_judge_and_differ_in_one_thing(configs):
    jobs = {job["row_name"]: job for job in configs("+sweep=nwpu_claims")}
    stages = {name: main_stage(job, "data") for name, job in jobs.items()}
    assert len({stage.key for stage in stages.values()}) == 9
    assert stages["l1_retrained"] == stages["l1"]
    assert len({judges(jobs[name], "data", stages[name])["hr"].key for name in jobs}) == 1
    assert list(terms(jobs["regional_feature"])) == ["RegionalConstraint", "FeatureConstraint"]
    assert stages["rasr_x8"].needs["init_weights"] == stages["l1_x8"].needs["init_weights"]


@pytest.mark.parametrize("name", ["eks_table6", "nwpu_claims"])
def test_a_sweep_takes_its_detectors_settings(configs, name):
    jobs = configs(f"+sweep={name}", "detector.steps=7")
    assert {job["detector"]["steps"] for job in jobs} == {7}


def test_a_shortened_sweep_is_not_set_beside_the_paper(configs):
    assert not any(job["job"]["as_published"] for job in configs("+sweep=eks_table5", "steps=9"))


def test_the_ablation_adds_one_constraint_at_a_time(configs):
    gan = {"AdversarialLoss": 5e-3}
    assert [terms(job) for job in configs("+sweep=eks_table6")] == [
        gan | {"L1Loss": 1e-2, "PerceptualLoss": 1},
        gan | {"RegionalConstraint": 1e-2, "PerceptualLoss": 1},
        gan | {"RegionalConstraint": 1e-2, "FeatureConstraint": 1},
        gan | {"RegionalConstraint": 1e-2, "FeatureConstraint": 1, "AttributiveConstraint": 1e-6},
        {"L1Loss": 1},
        {"RegionalConstraint": 1},
        {"RegionalConstraint": 1, "AttributiveConstraint": 1e-4},
    ]


def test_the_papers_settings(configs):
    for job in configs("+sweep=eks_table1"):
        is_srgan, is_ldl = "srgan" in job["row_name"], "ldl" in job["row_name"]
        assert job["module"]["kind"] == ("gan" if is_srgan or is_ldl else "psnr")
        assert job["batch_size"] == (32 if is_srgan else 16)
        assert (job["steps"], job["attribution"]) == (300_000, {"start": 10_000, "every": 100})

    plain, rasr = configs("+sweep=rasr_table3")[-2:]
    assert terms(rasr) == {"L1Loss": 1, "AdaptionLoss": 0.1} and terms(plain) == {"L1Loss": 1}
    assert (rasr["rescaler"]["steps"], rasr["steps"], plain["steps"]) == (120_000, 200_000, 320_000)
    assert rasr["optimizer"]["lr"] == 1e-4


def test_table_5_trains_an_sr_model_for_its_last_row_only(configs):
    *alone, rasr = configs("+sweep=rasr_table5", "+experiment=hrsc_x8_rasr")
    networks = [job["detector"]["network"] for job in (*alone, rasr)]
    kinds = [network["_target_"].rpartition(".")[2] for network in networks]
    assert kinds == ["GFL", "RepPoints", "HTC", "DetectoRS", "FasterRCNN", "FasterRCNN"]
    assert {network["backbone"] for network in networks} == {"resnet101.tv_in1k"}
    assert {(job["task"], job["steps"], job["batch_size"]) for job in alone} == {
        ("detector", None, 4)
    }
    assert terms(rasr) == {"L1Loss": 1, "AdaptionLoss": 0.1}
    judge = judges(rasr, "data", main_stage(rasr, "data"))["hr"]
    assert judge.key == main_stage(alone[-1], "data").key


def test_a_detector_trains_alone_for_epochs(configs):
    [config] = configs("+experiment=detector", "detector=rasr_gfl", "dataset=nwpu")
    recipe = main_stage(config, "data").recipe
    assert (recipe["steps"], recipe["epochs"]) == (None, 24)
