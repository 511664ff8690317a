"""examples/choose_format.py on a tiny model of its own, since a real one needs a download."""

import runpy
import sys

import pytest

from tests import ROOT

pytestmark = pytest.mark.exhaustive


@pytest.fixture(scope="module")
def example():
    return runpy.run_path(str(ROOT / "examples" / "choose_format.py"))


def test_the_manual_names_the_chips_that_the_example_finds(example):
    manual = (ROOT / "docs" / "quantisation.md").read_text()
    for name, (weights, *_) in example["RECIPES"].items():
        assert f"| {name} | {', '.join(example['chips_with'](*weights))} |" in manual


def test_a_tiny_model_with_fused_experts_and_few_positions(example, tmp_path, monkeypatch, capsys):
    import transformers

    sizes = {"hidden_size": 8, "intermediate_size": 16, "max_position_embeddings": 6}
    heads = {"num_hidden_layers": 1, "num_attention_heads": 2, "num_key_value_heads": 2}
    config = transformers.Qwen3MoeConfig(
        vocab_size=4, num_experts=8, moe_intermediate_size=16, **sizes, **heads
    )
    transformers.Qwen3MoeForCausalLM(config).save_pretrained(tmp_path)
    transformers.Qwen2Tokenizer(vocab={"a": 0, "b": 1}, merges=[]).save_pretrained(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["choose_format.py", ".", "--text", "abbabaabab"])
    example["main"]()
    title, share, _, _, *rows, _ = capsys.readouterr().out.splitlines()
    assert "6 tokens" in title
    assert "hold 7% of the weights" in share  # attention's 256 of 3,424
    assert len(rows) == 2 * len(example["RECIPES"])
    assert (tmp_path / "formats.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("name", ["plot", "plot.xyz", "nowhere/plot.png"])
def test_a_plot_that_cannot_be_saved_is_refused_first(example, name, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["choose_format.py", "--plot", name])
    with pytest.raises(SystemExit):
        example["parse_arguments"]()
    assert f"--plot is {name}, but must" in capsys.readouterr().err
