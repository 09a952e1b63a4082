"""The operations that a graph may hold, and what each costs.

An operation that torch defines in terms of others, such as `einsum` or `gru`, is traced as those and need not be
here. Left out on purpose: files, printing, raw strides, resizing, and indexing without bounds checks.
"""

from collections.abc import Callable, Sequence
from math import prod

Shapes = Sequence[Sequence[int]]
Cost = Callable[[Shapes, Shapes], int]  # FLOPs, from the shapes of the tensor arguments and of the results


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


VIEWS = _names("""
    _conj _neg_view _unsafe_view alias chunk detach diagonal expand expand_as mT movedim narrow numpy_T permute select
    slice split split_with_sizes squeeze t transpose unbind unflatten unfold unsafe_chunk unsafe_split
    unsafe_split_with_sizes unsqueeze view view_as view_as_complex view_as_real
""")
UNINITIALISED = _names("empty empty_like new_empty")  # these run as zeros
RANDOM = _names("""
    _sample_dirichlet _standard_gamma alpha_dropout bernoulli binomial cauchy dropout exponential feature_alpha_dropout
    feature_dropout geometric log_normal multinomial normal poisson rand rand_like randint randint_like randn randn_like
    random randperm rrelu uniform
""")
ELEMENTWISE = _names("""
    __and__ __iand__ __ilshift__ __ior__ __irshift__ __ixor__ __lshift__ __or__ __rshift__ __xor__ _conj_physical
    _prelu_kernel abs acos acosh add addcdiv addcmul angle asin asinh atan atan2 atanh bitwise_and bitwise_left_shift
    bitwise_not bitwise_or bitwise_right_shift bitwise_xor ceil celu clamp clamp_max clamp_min complex conj_physical
    copysign cos cosh deg2rad digamma div elu eq erf erfc erfinv exp exp2 expm1 floor floor_divide fmax fmin fmod frac
    frexp gcd ge gelu glu gt hardshrink hardsigmoid hardswish hardtanh heaviside hypot i0 igamma igammac isinf isnan
    isneginf isposinf lcm ldexp le leaky_relu lerp lgamma log log10 log1p log2 log_sigmoid logaddexp logaddexp2
    logical_and logical_not logical_or logical_xor logit lt masked_fill maximum minimum mish mul nan_to_num ne neg
    nextafter polar polygamma pow rad2deg reciprocal relu remainder round rsqrt rsub sgn sigmoid sign signbit silu sin
    sinc sinh softplus softshrink special_chebyshev_polynomial_t special_entr special_erfcx
    special_hermite_polynomial_h special_hermite_polynomial_he special_i0e special_i1 special_i1e
    special_legendre_polynomial_p special_log_ndtr special_ndtri special_xlog1py sqrt square sub tan tanh threshold
    trunc where xlogy
""")
REDUCTIONS = _names("""
    _log_softmax _safe_softmax _softmax _weight_norm all amax amin aminmax any argmax argmin batch_norm
    binary_cross_entropy binary_cross_entropy_with_logits count_nonzero cummax cummin cumprod cumsum dist dot group_norm
    huber_loss instance_norm layer_norm linalg_cross linalg_vector_norm log_softmax logcumsumexp logsumexp max mean min
    mse_loss nansum nll_loss_forward norm prod renorm rms_norm smooth_l1_loss softmax std std_mean sum trace var
    var_mean vdot
""")
ARRANGING = _names("""
    _adaptive_avg_pool2d _to_copy adaptive_max_pool2d arange block_diag cat clone constant_pad_nd contiguous copy
    diag_embed diagonal_copy diagonal_scatter embedding eye fill fill_diagonal flatten flip full full_like gather
    grid_sampler_2d im2col index index_add index_copy index_fill index_put index_reduce index_select linspace logspace
    masked_scatter masked_select new_full new_ones new_zeros nonzero one_hot ones ones_like put reflection_pad1d
    reflection_pad2d repeat repeat_interleave replication_pad1d replication_pad2d reshape roll rot90 scalar_tensor
    scatter scatter_add scatter_reduce select_scatter slice_scatter stack take to tril tril_indices triu triu_indices
    upsample_bilinear2d upsample_linear1d upsample_nearest1d upsample_nearest2d zero zeros zeros_like
""")
SORTING = _names("""
    _fft_c2c _fft_c2r _fft_r2c argsort bucketize isin kthvalue median mode nanmedian searchsorted sort topk
""")
POOLING = _names("avg_pool2d max_pool1d max_pool2d max_pool2d_with_indices")

# Where the matrix that is solved against, or its factor, stands among the arguments.
SOLVES = {
    "inverse": 0,
    "linalg_inv": 0,
    "linalg_inv_ex": 0,
    "linalg_solve": 0,
    "linalg_solve_ex": 0,
    "linalg_solve_triangular": 0,
    "linalg_lstsq": 0,
    "linalg_pinv": 0,
    "linalg_lu": 0,
    "linalg_lu_factor": 0,
    "linalg_lu_factor_ex": 0,
    "linalg_cholesky": 0,
    "linalg_cholesky_ex": 0,
    "triangular_solve": 1,
    "linalg_lu_solve": 0,
    "cholesky_inverse": 0,
    "cholesky_solve": 1,
}
# A matrix can be inverted from these operations' results, in the case of determinants by Cramer's rule.
FACTORISATIONS = _names("linalg_eig linalg_eigh linalg_qr linalg_svd")
DETERMINANTS = _names("linalg_det linalg_slogdet logdet")
CUBIC = DETERMINANTS | _names("linalg_householder_product linalg_qr lu_unpack")
SPECTRAL = _names("linalg_eig linalg_eigh linalg_eigvals linalg_eigvalsh linalg_matrix_exp linalg_svd linalg_svdvals")
# The size of these operations' results follows the values in a mask.
SELECTING = _names("index index_put masked_scatter masked_select nonzero")


def _largest(inputs: Shapes, outputs: Shapes) -> int:
    return max(map(prod, (*inputs, *outputs)), default=0)


def _sorting(inputs: Shapes, outputs: Shapes) -> int:
    return _largest(inputs, outputs) * max((size for shape in inputs for size in shape), default=1).bit_length()


def _product(left: int, per_term: int = 2) -> Cost:
    return lambda inputs, outputs: per_term * prod(outputs[0]) * prod(inputs[left][-1:])


def _cubic(factor: int) -> Cost:
    def cost(inputs: Shapes, outputs: Shapes) -> int:
        side = max((min(shape[-2:]) for shape in inputs if len(shape) > 1), default=1)
        return factor * _largest(inputs, outputs) * side

    return cost


def _attention(inputs: Shapes, outputs: Shapes) -> int:
    query, key, value = inputs[:3]
    return 2 * prod(outputs[0][:-1]) * key[-2] * (query[-1] + value[-1] + 1)


def _convolution(inputs: Shapes, outputs: Shapes) -> int:
    positions = max(prod(inputs[0][2:]), prod(outputs[0][2:]))
    return 2 * inputs[0][0] * positions * prod(inputs[1])


COSTS: dict[str, Cost] = {
    **dict.fromkeys(VIEWS, lambda inputs, outputs: 0),
    **dict.fromkeys(UNINITIALISED | RANDOM | ELEMENTWISE | REDUCTIONS | ARRANGING, _largest),
    **dict.fromkeys(SORTING, _sorting),
    **dict.fromkeys(POOLING, lambda inputs, outputs: prod(outputs[0]) * prod(inputs[0][2:])),
    **dict.fromkeys(("bmm", "linear", "matmul", "mm", "mv"), _product(0)),
    **dict.fromkeys(("addmm", "addmv", "baddbmm"), _product(1)),
    **dict.fromkeys((*SOLVES, *CUBIC), _cubic(2)),
    **dict.fromkeys(SPECTRAL, _cubic(20)),
    **dict.fromkeys(("cdist", "pdist"), _product(0, per_term=3)),
    "bilinear": lambda inputs, outputs: 2 * prod(outputs[0]) * prod(inputs[2][1:]),
    "convolution": _convolution,
    "scaled_dot_product_attention": _attention,
}


def family(op: str) -> str:
    """Return the name that `op` is listed under: `add_.Tensor` is an `add`."""
    name = op.partition(".")[0]
    return name if name.endswith("__") else name.removesuffix("_")
