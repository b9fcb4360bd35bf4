# The least work that PyTorch's operators need. docs/diagnoses.md describes the keys. The first that matches applies.
- operator: ^aten::(mm|bmm|_scaled_mm|_int_mm)$
  kind: product
  flops: 2 * in0.elements * out0.last
- operator: ^aten::(addmm|baddbmm|_addmm_activation)$
  kind: product
  flops: 2 * in1.elements * out0.last

# The weight has the outputs' channels first, or for a transposed convolution the inputs'.
- operator: ^aten::convolution$
  kind: convolution
  flops: 2 * if(in6, in0.elements, out0.elements) * in1.elements / in1.size0
- operator: ^aten::convolution_backward$
  kind: convolution
  flops: 2 * if(in7, in1.elements, in0.elements) * in2.elements / in2.size0 * (in10.item0 + in10.item1)

# A causal mask halves the work, and each operator has that flag in another place.
- operator: ^aten::_scaled_dot_product_flash_attention$
  kind: attention
  flops: 2 * in0.elements / in0.last * in1.rows * (in0.last + in2.last) / (1 + in4)
- operator: ^aten::_scaled_dot_product_attention_math$
  kind: attention
  flops: 2 * in0.elements / in0.last * in1.rows * (in0.last + in2.last) / (1 + in5)
  bytes: in0.bytes + in1.bytes + in2.bytes + out0.bytes
- operator: ^aten::_scaled_dot_product_(cudnn|efficient)_attention$
  kind: attention
  flops: 2 * in0.elements / in0.last * in1.rows * (in0.last + in2.last) / (1 + in6)
- operator: ^aten::_scaled_dot_product_(flash|efficient)_attention_backward$
  kind: attention
  flops: 5 * in1.elements / in1.last * in2.rows * (in1.last + in3.last) / (1 + in11)
- operator: ^aten::_scaled_dot_product_cudnn_attention_backward$
  kind: attention
  flops: 5 * in1.elements / in1.last * in2.rows * (in1.last + in3.last) / (1 + in14)

# Training needs the statistics first, and so a second pass.
- operator: ^aten::(native_batch_norm|cudnn_batch_norm|_native_batch_norm_legit)$
  kind: fusable
  bytes: (2 + in5) * in0.bytes
- operator: ^aten::(native|cudnn)_batch_norm_backward$
  kind: fusable
  bytes: 5 * in0.bytes

- operator: ^aten::(index_select|embedding|gather|index)$
  kind: other
  bytes: 2 * out0.bytes
- operator: ^aten::_fused_adamw?_$
  kind: other
  bytes: 7 * in0.bytes
- operator: ^aten::_foreach_\w+_$
  kind: other
  bytes: read + in0.bytes
- operator: ^aten::_foreach_
  kind: other

# These overwrite their first input without reading it.
- operator: ^aten::(copy_|fill_|zero_)$
  kind: fusable
  bytes: read
- operator: "^aten::_?(add|sub|rsub|mul|div|neg|abs|pow|sqrt|rsqrt|reciprocal|exp|expm1|log|log1p|sin|cos|tanh|erf|sigmoid\
    |silu|gelu|elu|mish|leaky_relu|hardtanh|hardswish|hardsigmoid|softplus|glu|threshold|clamp|clamp_min|clamp_max|maximum\
    |minimum|lerp|addcmul|addcdiv|where|masked_fill|eq|ne|lt|le|gt|ge|isneginf|logical_not|logical_and|bitwise_not\
    |bitwise_and|sign|sgn|floor|round|tril|triu|cat|native_dropout|sum|mean|amax|amin|var|var_mean|linalg_vector_norm\
    |softmax|log_softmax|native_layer_norm|fused_rms_norm|native_group_norm|mse_loss)(_backward|_backward_data)?_?$"
  kind: fusable
