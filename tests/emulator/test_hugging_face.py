"""transformers, accelerate and safetensors find the card by themselves."""

import pytest
import safetensors.torch
import tokenizers
import torch
import transformers


def tiny_model():
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "head_dim": 8}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 1}
    config = transformers.Qwen3Config(
        vocab_size=32, tie_word_embeddings=True, attention_dropout=0.2, **sizes, **heads
    )
    return transformers.Qwen3ForCausalLM(config)


def trainer(folder, precision):
    rows = torch.randint(32, (8, 6), generator=torch.Generator().manual_seed(0))
    arguments = transformers.TrainingArguments(
        folder,
        max_steps=4,
        save_steps=2,
        per_device_train_batch_size=2,
        learning_rate=0.01,
        disable_tqdm=True,
        **{precision: True},
    )
    data = [{"input_ids": row, "labels": row} for row in rows]
    return transformers.Trainer(tiny_model(), arguments, train_dataset=data)


@pytest.mark.parametrize(("precision", "dtype"), [("bf16", torch.bfloat16), ("fp16", torch.half)])
def test_trainer_trains_saves_and_resumes(precision, dtype, tmp_path):
    straight, seen = trainer(tmp_path, precision), set()
    straight.model.lm_head.register_forward_hook(lambda *call: seen.add(call[-1].dtype))
    straight.train()
    assert (straight.model.device.type, seen) == ("npu", {dtype})
    assert not torch.equal(straight.model.lm_head.weight.cpu(), tiny_model().lm_head.weight)
    resumed = trainer(tmp_path, precision)
    resumed.train(resume_from_checkpoint=str(tmp_path / "checkpoint-2"))
    # With dropout, this holds only if the device's RNG state was restored too.
    torch.testing.assert_close(
        resumed.model.state_dict(), straight.model.state_dict(), rtol=0, atol=0
    )


@pytest.mark.parametrize("device_map", ["npu", "auto"])
def test_from_pretrained(device_map, tmp_path):
    tiny_model().npu().save_pretrained(tmp_path)
    model = transformers.AutoModelForCausalLM.from_pretrained(tmp_path, device_map=device_map)
    assert {weight.device.type for weight in model.parameters()} == {"npu"}
    assert model.lm_head.weight is model.model.embed_tokens.weight
    ids = torch.arange(6)[None]
    logits = model(ids.to(model.device)).logits
    torch.testing.assert_close(logits.cpu(), tiny_model().eval()(ids).logits)


def test_pipeline():
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({f"w{i}": i for i in range(32)}, "w0"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=words)

    def generate(device):
        model = tiny_model().eval()
        run = transformers.pipeline("text-generation", model, tokenizer=tokenizer, device=device)
        assert model.device.type == device
        return run("w3 w4", max_new_tokens=4, do_sample=False)

    assert generate("npu") == generate("cpu")


def test_safetensors(tmp_path):
    saved = {"w": torch.randn(3, 4, device="npu").bfloat16()}
    safetensors.torch.save_file(saved, tmp_path / "w")
    torch.testing.assert_close(safetensors.torch.load_file(tmp_path / "w", device="npu:0"), saved)
