"""Tiny transformers models train and generate on the card as they do on the CPU."""

import copy

import pytest
import torch
import transformers
from torch.testing import assert_close

WORDS = 50
DECODER = {
    "vocab_size": WORDS,
    "hidden_size": 16,
    "intermediate_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": 8,
    "tie_word_embeddings": True,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 8}
LAYERS = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
LATENT = {
    **{"kv_lora_rank": 8, "q_lora_rank": 8, "num_key_value_heads": 2, "first_k_dense_replace": 1},
    **{"qk_rope_head_dim": 8, "qk_nope_head_dim": 8, "v_head_dim": 8, "moe_intermediate_size": 8},
    **{"n_routed_experts": 4, "num_experts_per_tok": 2, "n_group": 1, "topk_group": 1},
}
LINEAR_ATTENTION = {
    **{"linear_key_head_dim": 8, "linear_value_head_dim": 8, "shared_expert_intermediate_size": 8},
    **{"linear_num_key_heads": 2, "linear_num_value_heads": 2, "num_hidden_layers": 4},
}
T5 = {"d_model": 16, "d_ff": 16, "d_kv": 8, "num_layers": 2, "num_heads": 2}


def model(kind, task, breadth=False, **config):
    marks = [pytest.mark.exhaustive] * breadth
    return pytest.param(kind, task, config, id=kind, marks=marks)


MODELS = [
    model("qwen3", "CausalLM", **DECODER),
    model("qwen3_moe", "CausalLM", **DECODER, **EXPERTS, output_router_logits=True),
    model("llama", "CausalLM", **DECODER),
    model("gpt2", "CausalLM", **LAYERS, vocab_size=WORDS, bos_token_id=1, eos_token_id=2),
    model("bert", "MaskedLM", **LAYERS, vocab_size=WORDS, intermediate_size=16),
    model("t5", "Seq2SeqLM", **T5, vocab_size=WORDS, decoder_start_token_id=0),
    model("vit", "ImageClassification", **LAYERS, intermediate_size=16, image_size=32),
    model("resnet", "ImageClassification", embedding_size=8, hidden_sizes=[8, 8], depths=[1, 1]),
    model("gemma3_text", "CausalLM", True, **DECODER, sliding_window=4),
    model("gpt_oss", "CausalLM", True, **DECODER, num_local_experts=4, sliding_window=4),
    model("mixtral", "CausalLM", True, **DECODER, num_local_experts=4),
    model("deepseek_v3", "CausalLM", True, **DECODER | LATENT),
    model("qwen3_next", "CausalLM", True, **DECODER | EXPERTS | LINEAR_ATTENTION),
    model("bloom", "CausalLM", True, **LAYERS, vocab_size=WORDS),
    model("deberta-v2", "MaskedLM", True, **LAYERS, vocab_size=WORDS, intermediate_size=16),
    model("mamba", "CausalLM", True, vocab_size=WORDS, hidden_size=16, num_hidden_layers=2),
    model("convnext", "ImageClassification", True, hidden_sizes=[8] * 4, depths=[1] * 4),
]


def without_dropout(config):
    for name, value in config.to_dict().items():
        if "drop" in name and isinstance(value, float):
            setattr(config, name, 0.0)
    return config


def batch_for(task):
    if task == "ImageClassification":
        return {"pixel_values": torch.randn(4, 3, 32, 32), "labels": torch.tensor([0, 1, 1, 0])}
    tokens = torch.randint(3, WORDS, (2, 6))
    mask = torch.ones_like(tokens)
    mask[0, :2] = 0
    return {"input_ids": tokens, "attention_mask": mask, "labels": tokens}


def run(model, batch, device):
    """Losses, and then tokens."""
    model = copy.deepcopy(model)
    parameters = len(list(model.parameters()))
    model.to(device).train()
    assert len(list(model.parameters())) == parameters, "tied weights came apart"
    batch = {name: tensor.to(device) for name, tensor in batch.items()}
    optimizer, results = torch.optim.SGD(model.parameters(), lr=0.02, momentum=0.9), []
    for _ in range(3):
        optimizer.zero_grad()
        (loss := model(**batch).loss).backward()
        optimizer.step()
        results.append(loss.detach().cpu())
    assert results[-1] < results[0]
    if model.eval().can_generate():
        del batch["labels"]
        model.config.output_router_logits = False

        def generate(**options):
            torch.manual_seed(0)
            return model.generate(**batch, max_new_tokens=4, pad_token_id=0, **options).cpu()

        results += [generate(), generate(num_beams=2)]
        sampled = [generate(do_sample=True, top_p=0.9, temperature=2.0) for _ in range(2)]
        assert torch.equal(*sampled)
        assert not torch.equal(sampled[0], results[-2])
    return results


@pytest.mark.parametrize(("kind", "task", "config"), MODELS)
def test_losses_and_tokens_are_the_cpus(kind, task, config):
    config = without_dropout(transformers.AutoConfig.for_model(kind, **config))
    model = getattr(transformers, f"AutoModelFor{task}").from_config(config)
    batch = batch_for(task)
    assert_close(run(model, batch, "npu"), run(model, batch, "cpu"), rtol=1e-5, atol=1e-5)
