"""What is released stays: a change here may add, and must not remove or alter."""

import inspect
import pickle

import pytest
import torch
from expecttest import assert_expected_inline

import torch_cann_ops
from tests import ROOT
from tests.records import BY_NAME, OPAQUE
from torch_cann_ops import registry


def parameters(function):
    signature = inspect.signature(function)
    bare = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    return str(inspect.Signature(bare))


def describe(name):
    value = getattr(torch_cann_ops, name)
    if not inspect.isclass(value):
        return [f"{name}{parameters(value)}" if callable(value) else f"{name} = {value}"]
    ours = [each for each in value.__mro__ if each.__module__.startswith("torch_cann_ops")]
    own = {member for each in ours for member in (*vars(each), *inspect.get_annotations(each))}
    lines = [f"class {name}({', '.join(base.__name__ for base in ours[-1].__bases__)})"]
    for member in sorted(m for m in own if m == "__init__" or not m.startswith("_")):
        function = getattr(value, member, None)
        lines.append(f"  {member}{parameters(function) if inspect.isfunction(function) else ''}")
    return lines


def schemas():
    return "\n".join(
        str(getattr(torch.ops.cann, name).default._schema) for name in sorted(registry.OPS)
    )


def test_names_and_signatures():
    lines = [line for name in torch_cann_ops.__all__ for line in describe(name)]
    assert_expected_inline(
        "\n".join(lines),
        """\
class DelayedScaling(Module)
  __init__(self, num_groups, dst_type, *, amax_history_len=1024, amax_compute_algo='max', margin=0, amax_target=None, round_mode=None, group_list_type=0, padded=False)
  amax_history
  extra_repr(self)
  forward(self, x, group_list)
  get_extra_state(self)
  nonfinite
  quantize(self, x, group_list)
  reset_parameters(self)
  saturated
  scale
  set_extra_state(self, state)
  update(self, process_group=None)
class Report(list)
  slow
class Route(object)
  __init__(self, op, dtype, native, engine, entry_point, reason, carrier=None, waits=False, site=None, advice=None)
  advice
  carrier
  dtype
  engine
  entry_point
  is_slow
  native
  op
  reason
  site
  waits
class SlowPathError(RuntimeError)
class SlowPathWarning(UserWarning)
add_rms_norm(x1, x2, gamma, epsilon=1e-06)
apply_rotary_pos_emb(query, key, cos, sin, layout='BSND', rotary_mode='half')
argmin(x, dim=None, keepdim=False, *, out_dtype=None)
audit(soc, strict=False, *, all_ops=False)
backend(inner='inductor')
broadcast_to(x, shape)
cross_entropy_loss(input, target, weight=None, reduction='mean', ignore_index=-100, label_smoothing=0.0, lse_square_scale_for_zloss=0.0, return_zloss=False)
decomposition_table()
dequant_swiglu_quant(x, *, weight_scale=None, activation_scale=None, bias=None, quant_scale=None, quant_offset=None, group_index=None, activate_left=False, quant_mode=0, dst_type=None, round_mode=None, activate_dim=None, swiglu_mode=0, clamp_limit=7.0, glu_alpha=1.702, glu_bias=1.0)
div(x, divisor, *, out_dtype=None)
dynamic_block_quant(x, *, min_scale=0.0, round_mode='rint', dst_type=1, row_block_size=1, col_block_size=128, dst_type_max=0.0)
dynamic_mx_quant(input, *, axis=-1, round_mode='rint', dst_type=296, block_size=32, scale_alg=0, dst_type_max=0.0, max_low_bound=0.0)
dynamic_mx_quant_with_dual_axis(input, *, round_mode='rint', dst_type=296, scale_alg=0, dst_type_max=0.0)
dynamic_quant(input, *, smooth_scales=None, group_index=None, dst_type=None, quant_mode='pertoken', dst_type_max=0.0)
emulate(soc, *, devices=1, lenient=False)
explain(op, dtype, soc)
fake_quant(x, dst_type, granularity='row', *, amax_target=None)
fake_quant_linears(model, weights=None, activations=None)
float4_e2m1fn_x2 = 296
fold_silu_div(graph_module)
fused_infer_attention_score(query, key, value, *, pse_shift=None, atten_mask=None, actual_seq_lengths=None, actual_seq_lengths_kv=None, dequant_scale1=None, quant_scale1=None, dequant_scale2=None, quant_scale2=None, quant_offset2=None, antiquant_scale=None, antiquant_offset=None, key_antiquant_scale=None, key_antiquant_offset=None, value_antiquant_scale=None, value_antiquant_offset=None, block_table=None, query_padding_size=None, kv_padding_size=None, key_shared_prefix=None, value_shared_prefix=None, actual_shared_prefix_len=None, query_rope=None, key_rope=None, key_rope_antiquant_scale=None, num_heads=1, scale=1.0, pre_tokens=2147483647, next_tokens=2147483647, input_layout='BSH', num_key_value_heads=0, sparse_mode=0, inner_precise=0, block_size=0, antiquant_mode=0, key_antiquant_mode=0, value_antiquant_mode=0, softmax_lse_flag=False)
fused_infer_attention_score_v2(query, key, value, *, query_rope=None, key_rope=None, pse_shift=None, atten_mask=None, actual_seq_qlen=None, actual_seq_kvlen=None, block_table=None, dequant_scale_query=None, dequant_scale_key=None, dequant_offset_key=None, dequant_scale_value=None, dequant_offset_value=None, dequant_scale_key_rope=None, quant_scale_out=None, quant_offset_out=None, quant_scale_p=None, learnable_sink=None, num_query_heads=1, num_key_value_heads=0, softmax_scale=1.0, pre_tokens=2147483647, next_tokens=2147483647, input_layout='BSH', sparse_mode=0, block_size=0, query_quant_mode=0, key_quant_mode=0, value_quant_mode=0, inner_precise=0, return_softmax_lse=False, query_dtype=None, key_dtype=None, value_dtype=None, query_rope_dtype=None, key_rope_dtype=None, key_shared_prefix_dtype=None, value_shared_prefix_dtype=None, dequant_scale_query_dtype=None, dequant_scale_key_dtype=None, dequant_scale_value_dtype=None, dequant_scale_key_rope_dtype=None, out_dtype=None)
fusion_attention(query, key, value, head_num, input_layout, pse=None, padding_mask=None, atten_mask=None, scale=1.0, keep_prob=1.0, pre_tockens=2147483647, next_tockens=2147483647, inner_precise=0, prefix=None, actual_seq_qlen=None, actual_seq_kvlen=None, sparse_mode=0, gen_mask_parallel=True, sync=False, softmax_layout='', sink=None, dropout_mask=None, seed=0, offset=0)
fusion_attention_grad(query, key, value, dy, head_num, input_layout, *, pse=None, padding_mask=None, atten_mask=None, softmax_max=None, softmax_sum=None, softmax_in=None, attention_in=None, scale_value=1.0, keep_prob=1.0, pre_tockens=2147483647, next_tockens=2147483647, inner_precise=0, seed=0, offset=0, numels=0, prefix=None, actual_seq_qlen=None, actual_seq_kvlen=None, sparse_mode=0, gen_mask_parallel=True, sync=False, softmax_layout='', sink=None)
geglu(input, dim=-1, approximate=1, activate_left=False)
grouped_dequant(y, scale, group_list, *, out_dtype=None, group_list_type=0, padded=False)
grouped_dynamic_mx_quant(x, group_index, *, round_mode='rint', dst_type=23, blocksize=32, scale_alg=0, dst_type_max=0.0)
grouped_fake_quant(x, scale, group_list, round_mode=None, dst_type=35, *, group_list_type=0, padded=False)
grouped_matmul(x, weight, *, bias=None, scale=None, offset=None, antiquant_scale=None, antiquant_offset=None, per_token_scale=None, group_list=None, activation_input=None, activation_quant_scale=None, activation_quant_offset=None, split_item=0, group_type=None, group_list_type=0, act_type=0, tuning_config=None, output_dtype=None, x_dtype=None, weight_dtype=None, scale_dtype=None, per_token_scale_dtype=None)
grouped_quant_max(x, scale, group_list, round_mode=None, dst_type=35, *, group_list_type=0, padded=False)
hifloat8 = 290
interleave_rope(x, cos, sin)
moe_finalize_routing(expanded_permuted_rows, skip1, skip2, bias, scales, expanded_src_to_dst_row, export_for_source_row, drop_pad_mode=0, k=1)
moe_gating_top_k(x, k, *, bias=None, input_ids=None, tid2eid=None, k_group=1, group_count=1, group_select_mode=0, renorm=0, norm_type=0, out_flag=False, routed_scaling_factor=1.0, eps=1e-20)
moe_gating_top_k_softmax(x, finished=None, k=1)
moe_init_routing_v2(x, expert_idx, *, scale=None, offset=None, active_num=-1, expert_capacity=-1, expert_num=-1, drop_pad_mode=0, expert_tokens_num_type=0, expert_tokens_num_flag=False, quant_mode=-1, active_expert_range=(), row_idx_type=0, x_dtype=None)
moe_re_routing(tokens, expert_token_num_per_rank, *, per_token_scales=None, expert_token_num_type=1, idx_type=0, tokens_dtype=None)
moe_token_permute(tokens, indices, num_out_tokens=None, padded_mode=False)
moe_token_unpermute(permuted_tokens, sorted_indices, probs=None, padded_mode=False, restore_shape=None)
quant_matmul(x1, x2, scale, *, offset=None, pertoken_scale=None, bias=None, output_dtype=None, x1_dtype=None, x2_dtype=None, pertoken_scale_dtype=None, scale_dtype=None, group_sizes=None, y_scale=None)
quantize(input, scales, zero_points, dtype, axis=1, div_mode=True)
rms_norm(input, gamma, epsilon=1e-06)
rotary_mul(input, r1, r2, rotary_mode='half', rotate=None)
scaling_problems(model)
scatter_nd_update(input, indices, updates)
scatter_nd_update_(input, indices, updates)
scatter_pa_kv_cache(key, value, key_cache, value_cache, slot_mapping, *, compress_lens=None, compress_seq_offsets=None, seq_lens=None, cache_mode='PA_NZ')
scatter_update(input, indices, updates, axis)
scatter_update_(input, indices, updates, axis)
settings(*, slow_path=None, check_values=None)
split_v(x, size_splits, dim=0)
split_v_dynamic(x, size_splits, dim=0)
split_v_dynamic_dim(x, size_splits, dim)
swiglu(input, dim=-1)
transpose_batchmatmul(input, weight, *, bias=None, scale=None, perm_x1=None, perm_x2=None, perm_y=None, batch_split_factor=1)
update_scales(model, process_group=None)""",
    )


def test_schemas():
    assert_expected_inline(
        schemas(),
        """\
cann::add_rms_norm(Tensor x1, Tensor x2, Tensor gamma, float epsilon=9.9999999999999995e-07) -> (Tensor, Tensor, Tensor)
cann::apply_rotary_pos_emb(Tensor query, Tensor key, Tensor cos, Tensor sin, str layout="BSND", str rotary_mode="half") -> (Tensor, Tensor)
cann::argmin(Tensor x, int? dim=None, bool keepdim=False, *, ScalarType? out_dtype=None) -> Tensor
cann::broadcast_to(Tensor x, SymInt[] shape) -> Tensor
cann::cross_entropy_loss(Tensor input, Tensor target, Tensor? weight=None, str reduction="mean", int ignore_index=-100, float label_smoothing=0., float lse_square_scale_for_zloss=0., bool return_zloss=False) -> (Tensor, Tensor, Tensor, Tensor)
cann::dequant_swiglu_quant(Tensor x, *, Tensor? weight_scale=None, Tensor? activation_scale=None, Tensor? bias=None, Tensor? quant_scale=None, Tensor? quant_offset=None, Tensor? group_index=None, bool activate_left=False, int quant_mode=0, int? dst_type=None, int? round_mode=None, int? activate_dim=None, int swiglu_mode=0, float clamp_limit=7., float glu_alpha=1.702, float glu_bias=1.) -> (Tensor, Tensor)
cann::div(Tensor x, Tensor divisor, *, ScalarType? out_dtype=None) -> Tensor
cann::dynamic_block_quant(Tensor x, *, float min_scale=0., str round_mode="rint", int dst_type=1, int row_block_size=1, int col_block_size=128, float dst_type_max=0.) -> (Tensor y, Tensor scale)
cann::dynamic_mx_quant(Tensor input, *, int axis=-1, str round_mode="rint", int dst_type=296, int block_size=32, int? scale_alg=0, float dst_type_max=0., float max_low_bound=0.) -> (Tensor, Tensor)
cann::dynamic_mx_quant_with_dual_axis(Tensor input, *, str round_mode="rint", int dst_type=296, int scale_alg=0, float? dst_type_max=0.) -> (Tensor, Tensor, Tensor, Tensor)
cann::dynamic_quant(Tensor input, *, Tensor? smooth_scales=None, Tensor? group_index=None, int? dst_type=None, str quant_mode="pertoken", float dst_type_max=0.) -> (Tensor, Tensor)
cann::fused_infer_attention_score(Tensor query, Tensor key, Tensor value, *, Tensor? pse_shift=None, Tensor? atten_mask=None, SymInt[]? actual_seq_lengths=None, SymInt[]? actual_seq_lengths_kv=None, Tensor? dequant_scale1=None, Tensor? quant_scale1=None, Tensor? dequant_scale2=None, Tensor? quant_scale2=None, Tensor? quant_offset2=None, Tensor? antiquant_scale=None, Tensor? antiquant_offset=None, Tensor? key_antiquant_scale=None, Tensor? key_antiquant_offset=None, Tensor? value_antiquant_scale=None, Tensor? value_antiquant_offset=None, Tensor? block_table=None, Tensor? query_padding_size=None, Tensor? kv_padding_size=None, Tensor? key_shared_prefix=None, Tensor? value_shared_prefix=None, SymInt[]? actual_shared_prefix_len=None, Tensor? query_rope=None, Tensor? key_rope=None, Tensor? key_rope_antiquant_scale=None, int num_heads=1, float scale=1., int pre_tokens=2147483647, int next_tokens=2147483647, str input_layout="BSH", int num_key_value_heads=0, int sparse_mode=0, int inner_precise=0, int block_size=0, int antiquant_mode=0, int key_antiquant_mode=0, int value_antiquant_mode=0, bool softmax_lse_flag=False) -> (Tensor, Tensor)
cann::fused_infer_attention_score_v2(Tensor query, Tensor key, Tensor value, *, Tensor? query_rope=None, Tensor? key_rope=None, Tensor? pse_shift=None, Tensor? atten_mask=None, SymInt[]? actual_seq_qlen=None, SymInt[]? actual_seq_kvlen=None, Tensor? block_table=None, Tensor? dequant_scale_query=None, Tensor? dequant_scale_key=None, Tensor? dequant_offset_key=None, Tensor? dequant_scale_value=None, Tensor? dequant_offset_value=None, Tensor? dequant_scale_key_rope=None, Tensor? quant_scale_out=None, Tensor? quant_offset_out=None, Tensor? quant_scale_p=None, Tensor? learnable_sink=None, int num_query_heads=1, int num_key_value_heads=0, float softmax_scale=1., int pre_tokens=2147483647, int next_tokens=2147483647, str input_layout="BSH", int sparse_mode=0, int block_size=0, int query_quant_mode=0, int key_quant_mode=0, int value_quant_mode=0, int inner_precise=0, bool return_softmax_lse=False, int? query_dtype=None, int? key_dtype=None, int? value_dtype=None, int? query_rope_dtype=None, int? key_rope_dtype=None, int? key_shared_prefix_dtype=None, int? value_shared_prefix_dtype=None, int? dequant_scale_query_dtype=None, int? dequant_scale_key_dtype=None, int? dequant_scale_value_dtype=None, int? dequant_scale_key_rope_dtype=None, int? out_dtype=None) -> (Tensor, Tensor)
cann::fusion_attention(Tensor query, Tensor key, Tensor value, int head_num, str input_layout, Tensor? pse=None, Tensor? padding_mask=None, Tensor? atten_mask=None, float scale=1., float keep_prob=1., int pre_tockens=2147483647, int next_tockens=2147483647, int inner_precise=0, int[]? prefix=None, int[]? actual_seq_qlen=None, int[]? actual_seq_kvlen=None, int sparse_mode=0, bool gen_mask_parallel=True, bool sync=False, str softmax_layout="", Tensor? sink=None, Tensor? dropout_mask=None, int seed=0, int offset=0) -> (Tensor, Tensor, Tensor, Tensor, int, int, int)
cann::fusion_attention_grad(Tensor query, Tensor key, Tensor value, Tensor dy, int head_num, str input_layout, *, Tensor? pse=None, Tensor? padding_mask=None, Tensor? atten_mask=None, Tensor? softmax_max=None, Tensor? softmax_sum=None, Tensor? softmax_in=None, Tensor? attention_in=None, float scale_value=1., float keep_prob=1., int pre_tockens=2147483647, int next_tockens=2147483647, int inner_precise=0, int seed=0, int offset=0, int numels=0, int[]? prefix=None, int[]? actual_seq_qlen=None, int[]? actual_seq_kvlen=None, int sparse_mode=0, bool gen_mask_parallel=True, bool sync=False, str softmax_layout="", Tensor? sink=None) -> (Tensor, Tensor, Tensor, Tensor, Tensor)
cann::geglu(Tensor input, int dim=-1, int approximate=1, bool activate_left=False) -> (Tensor, Tensor)
cann::grouped_dequant(Tensor y, Tensor scale, Tensor group_list, *, ScalarType? out_dtype=None, int group_list_type=0, bool padded=False) -> Tensor
cann::grouped_dynamic_mx_quant(Tensor x, Tensor group_index, *, str round_mode="rint", int dst_type=23, int blocksize=32, int? scale_alg=0, float? dst_type_max=0.) -> (Tensor, Tensor)
cann::grouped_matmul(Tensor[] x, Tensor[] weight, *, Tensor[]? bias=None, Tensor[]? scale=None, Tensor[]? offset=None, Tensor[]? antiquant_scale=None, Tensor[]? antiquant_offset=None, Tensor[]? per_token_scale=None, Tensor? group_list=None, Tensor[]? activation_input=None, Tensor[]? activation_quant_scale=None, Tensor[]? activation_quant_offset=None, int? split_item=0, int? group_type=None, int? group_list_type=0, int? act_type=0, int[]? tuning_config=None, int? output_dtype=None, int? x_dtype=None, int? weight_dtype=None, int? scale_dtype=None, int? per_token_scale_dtype=None) -> Tensor[]
cann::grouped_quant_max(Tensor x, Tensor scale, Tensor group_list, str? round_mode=None, int dst_type=35, *, int group_list_type=0, bool padded=False) -> (Tensor y, Tensor amax)
cann::interleave_rope(Tensor x, Tensor cos, Tensor sin) -> Tensor
cann::moe_finalize_routing(Tensor expanded_permuted_rows, Tensor? skip1, Tensor? skip2, Tensor? bias, Tensor? scales, Tensor expanded_src_to_dst_row, Tensor? export_for_source_row, int? drop_pad_mode=0, int? k=1) -> Tensor
cann::moe_gating_top_k(Tensor x, int k, *, Tensor? bias=None, Tensor? input_ids=None, Tensor? tid2eid=None, int k_group=1, int group_count=1, int group_select_mode=0, int renorm=0, int norm_type=0, bool out_flag=False, float routed_scaling_factor=1., float eps=9.9999999999999995e-21) -> (Tensor, Tensor, Tensor)
cann::moe_gating_top_k_softmax(Tensor x, Tensor? finished=None, int k=1) -> (Tensor, Tensor, Tensor)
cann::moe_init_routing_v2(Tensor x, Tensor expert_idx, *, Tensor? scale=None, Tensor? offset=None, int active_num=-1, int expert_capacity=-1, int expert_num=-1, int drop_pad_mode=0, int expert_tokens_num_type=0, bool expert_tokens_num_flag=False, int quant_mode=-1, int[2] active_expert_range=[], int row_idx_type=0, int? x_dtype=None) -> (Tensor, Tensor, Tensor, Tensor)
cann::moe_re_routing(Tensor tokens, Tensor expert_token_num_per_rank, *, Tensor? per_token_scales=None, int expert_token_num_type=1, int idx_type=0, int? tokens_dtype=None) -> (Tensor, Tensor, Tensor, Tensor)
cann::moe_token_permute(Tensor tokens, Tensor indices, int? num_out_tokens=None, bool padded_mode=False) -> (Tensor, Tensor)
cann::moe_token_unpermute(Tensor permuted_tokens, Tensor sorted_indices, Tensor? probs=None, bool padded_mode=False, int[]? restore_shape=None) -> Tensor
cann::quant_matmul(Tensor x1, Tensor x2, Tensor scale, *, Tensor? offset=None, Tensor? pertoken_scale=None, Tensor? bias=None, int? output_dtype=None, int? x1_dtype=None, int? x2_dtype=None, int? pertoken_scale_dtype=None, int? scale_dtype=None, int[]? group_sizes=None, Tensor? y_scale=None) -> Tensor
cann::quantize(Tensor input, Tensor scales, Tensor? zero_points, int dtype, int axis=1, bool div_mode=True) -> Tensor
cann::rms_norm(Tensor input, Tensor gamma, float epsilon=9.9999999999999995e-07) -> (Tensor, Tensor)
cann::rotary_mul(Tensor input, Tensor r1, Tensor r2, str rotary_mode="half", Tensor? rotate=None) -> Tensor
cann::scatter_nd_update(Tensor input, Tensor indices, Tensor updates) -> Tensor
cann::scatter_nd_update_(Tensor(a!) input, Tensor indices, Tensor updates) -> Tensor(a!)
cann::scatter_pa_kv_cache(Tensor key, Tensor value, Tensor(a!) key_cache, Tensor(b!) value_cache, Tensor slot_mapping, *, Tensor? compress_lens=None, Tensor? compress_seq_offsets=None, Tensor? seq_lens=None, str? cache_mode="PA_NZ") -> ()
cann::scatter_update(Tensor input, Tensor indices, Tensor updates, int axis) -> Tensor
cann::scatter_update_(Tensor(a!) input, Tensor indices, Tensor updates, int axis) -> Tensor(a!)
cann::split_v(Tensor x, SymInt[] size_splits, int dim=0) -> Tensor[]
cann::split_v_dynamic(Tensor x, Tensor size_splits, int dim=0) -> Tensor[]
cann::split_v_dynamic_dim(Tensor x, Tensor size_splits, Tensor dim) -> Tensor[]
cann::swiglu(Tensor input, int dim=-1) -> Tensor
cann::transpose_batchmatmul(Tensor input, Tensor weight, *, Tensor? bias=None, Tensor? scale=None, int[]? perm_x1=None, int[]? perm_x2=None, int[]? perm_y=None, int? batch_split_factor=1) -> Tensor""",
    )


def test_the_manual_has_the_schemas():
    manual = ROOT / "docs" / "ops.md"
    for record in OPAQUE:
        assert str(record.op._schema).removeprefix("cann::") in manual.read_text()


def test_every_op_has_a_record_a_function_and_the_compile_tag():
    assert set(BY_NAME) == set(registry.OPS) <= set(torch_cann_ops.__all__)
    assert all(
        torch.Tag.pt2_compliant_tag in record.facts.overload.tags for record in BY_NAME.values()
    )


@pytest.mark.parametrize(
    ("module", "names"),
    [
        ("functional", "argmin broadcast_to div grouped_dequant grouped_quant_max"),
        ("functional", "split_v split_v_dynamic split_v_dynamic_dim"),
        ("routing.auditing", "Report audit"),
        ("routing.explaining", "explain"),
        ("routing.routes", "Route"),
        ("routing.settings", "settings"),
        ("routing.slow_paths", "SlowPathError SlowPathWarning"),
        ("scaling.delayed", "DelayedScaling update_scales"),
        ("scaling.fake_quant", "grouped_fake_quant"),
        ("transforms.decompositions", "decomposition_table"),
        ("transforms.rewrite", "backend fold_silu_div"),
    ],
)
def test_names_that_the_first_release_pickled_still_load(module, names):
    for name in names.split():
        stored = f"ctorch_cann_ops.{module}\n{name}\n.".encode()  # protocol 0
        assert pickle.loads(stored) is getattr(torch_cann_ops, name)
