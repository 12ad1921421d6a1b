// The float64 operators, by the rules of library.wgsl. They need the features shader-f64 and shader-int64.
// Drivers have no working f64 exp, log or sin, so these are built from + - * /, sqrt, rounding and bits. An fma may
// round twice, so a product is exact only where its factors are short. A pin keeps a sum from being reassociated.
// Subnormals are right on a device that keeps them; recent lavapipe flushes them in arithmetic.
// Polynomials are Taylor series where written as fractions, and otherwise interpolate at Chebyshev nodes.

fn pin_f64(x: f64) -> f64 { return bitcast<f64>(bitcast<u64>(x) + u64(hidden_zero())); }

fn apart_f64(x: f64) -> f64 { return bitcast<f64>(bitcast<u64>(x) + u64(64u * hidden_zero())); }

fn f64_from_bits(low: u32, high: u32) -> f64 {
    return bitcast<f64>((u64(high | hidden_zero()) << 32u) | u64(low | hidden_zero()));
}

fn f64_from_words(x: vec2u) -> f64 { return f64_from_bits(x.x, x.y); }

fn words_from_f64(x: f64) -> vec2u { return vec2u(u32(bitcast<u64>(x)), u32(bitcast<u64>(x) >> 32u)); }

fn nan64() -> f64 { return f64_from_bits(0u, 0x7ff80000u); }

fn infinity64() -> f64 { return f64_from_bits(0u, 0x7ff00000u); }

fn magnitude64(x: f64) -> u64 { return bitcast<u64>(x) & 0x7ffffffffffffffflu; }

fn is_nan_f64(x: f64) -> bool { return magnitude64(x) > 0x7ff0000000000000lu; }

fn is_inf_f64(x: f64) -> bool { return magnitude64(x) == 0x7ff0000000000000lu; }

fn is_finite_f64(x: f64) -> bool { return magnitude64(x) < 0x7ff0000000000000lu; }

fn is_zero64(x: f64) -> bool { return magnitude64(x) == 0lu; }

fn is_ordinary64(x: f64) -> bool { return is_finite_f64(x) & !is_zero64(x); }

fn sign_bit_f64(x: f64) -> bool { return bitcast<i64>(x) < 0li; }

fn negated_if(x: f64, flip: bool) -> f64 { return bitcast<f64>(bitcast<u64>(x) ^ (u64(u32(flip)) << 63u)); }

fn neg_f64(x: f64) -> f64 { return negated_if(x, true); }

fn copysign_f64(a: f64, b: f64) -> f64 { return bitcast<f64>(magnitude64(a) | (bitcast<u64>(b) & (1lu << 63u))); }

fn ordered64(a: f64, b: f64) -> bool { return !is_nan_f64(a) & !is_nan_f64(b); }

fn lt_f64(a: f64, b: f64) -> bool { return (a < b) & ordered64(a, b); }

fn le_f64(a: f64, b: f64) -> bool { return (a <= b) & ordered64(a, b); }

fn gt_f64(a: f64, b: f64) -> bool { return (a > b) & ordered64(a, b); }

fn ge_f64(a: f64, b: f64) -> bool { return (a >= b) & ordered64(a, b); }

fn eq_f64(a: f64, b: f64) -> bool { return (a == b) & ordered64(a, b); }

fn ne_f64(a: f64, b: f64) -> bool { return !eq_f64(a, b); }

fn min_f64(a: f64, b: f64) -> f64 { return select(nan64(), min(a, b), ordered64(a, b)); }

fn max_f64(a: f64, b: f64) -> f64 { return select(nan64(), max(a, b), ordered64(a, b)); }

fn sign_f64(x: f64) -> f64 {
    return pin_f64(select(select(copysign_f64(1.0, x), 0.0, is_zero64(x)), x, is_nan_f64(x)));
}

fn if_fractional64(x: f64, whole: f64) -> f64 {
    return select(x, copysign_f64(whole, x), magnitude64(x) < 0x4330000000000000lu);
}

fn floor_f64(x: f64) -> f64 { return if_fractional64(x, floor(x)); }

fn ceil_f64(x: f64) -> f64 { return if_fractional64(x, ceil(x)); }

fn trunc_f64(x: f64) -> f64 {
    // On some processors Mesa's trunc and round of a float64 are wrong, and its floor is right.
    return if_fractional64(x, floor(abs(x)));
}

fn round_f64(x: f64) -> f64 {
    let down = floor(abs(x));
    let rest = abs(x) - down;
    let up = (rest > 0.5) | ((rest == 0.5) & (floor(down * 0.5) != down * 0.5));
    return if_fractional64(x, down + select(0.0lf, 1.0lf, up));
}

fn bool_from_f64(x: f64) -> bool { return !is_zero64(x); }

fn i32_from_f64(x: f64) -> i32 { return select(i32(clamp(x, -2147483648.0, 2147483647.0)), 0, is_nan_f64(x)); }

fn u32_from_f64(x: f64) -> u32 { return select(u32(clamp(x, 0.0, 4294967295.0)), 0u, is_nan_f64(x)); }

fn halves_of(bits: u64) -> vec2u { return vec2u(u32(bits), u32(bits >> 32u)); }

fn i64_from_f64(x: f64) -> vec2u {
    let end = 0x7fffffffffffffffli ^ (bitcast<i64>(x) >> 63u);
    return halves_of(u64(select(select(end, i64(x), magnitude64(x) < 0x43e0000000000000lu), 0li, is_nan_f64(x))));
}

fn u64_from_f64(x: f64) -> vec2u {
    let bits = bitcast<u64>(x);
    return halves_of(select(select(0lu, ~0lu, bits <= 0x7ff0000000000000lu), u64(x), bits < 0x43f0000000000000lu));
}

fn f64_from_i64(x: vec2u) -> f64 { return f64(bitcast<i64>((u64(x.y) << 32u) | u64(x.x))); }

fn f64_from_u64(x: vec2u) -> f64 { return f64((u64(x.y) << 32u) | u64(x.x)); }

fn f32_from_f64(x: f64) -> f32 {
    let beyond = from_bits(select(0x7f800000u, 0x7fc00000u, is_nan_f64(x)) | (u32(sign_bit_f64(x)) << 31u));
    return select(beyond, f32(x), magnitude64(x) < 0x47effffff0000000lu);  // what rounds to a finite number
}

fn f16_from_f64(x: f64) -> f32 {
    // Cut to float32's digits, with the last one set if any were lost, so that there is a single rounding.
    let bits = bitcast<u64>(x);
    return wrap_f16(f32_from_f64(bitcast<f64>((bits | ((bits & 0x1ffffffflu) + 0x1ffffffflu)) & ~0x1ffffffflu)));
}

fn f64_from_f32(x: f32) -> f64 {
    return select(f64_from_bits(u32(is_nan_f32(x)), bitcast<u32>(x) | 0x7ff00000u), f64(x), is_finite_f32(x));
}

fn scaled_by(x: f64, n: i32) -> f64 {
    // x * 2^n, in two steps so as to reach the subnormals and infinity.
    let biased = clamp(vec2i(n >> 1u, n - (n >> 1u)) + 1023, vec2i(1), vec2i(2046));
    return pin_f64(pin_f64(x * bitcast<f64>(u64(biased.x) << 52u)) * bitcast<f64>(u64(biased.y) << 52u));
}

fn exponent_of(x: f64) -> i32 { return max(i32(magnitude64(x) >> 52u), 1) - 1075; }  // of its last bit

fn significand_of(x: f64) -> u64 { return magnitude64(x) - (u64(exponent_of(x) + 1074) << 52u); }

fn head_of(x: f64) -> f64 { return bitcast<f64>(bitcast<u64>(x) & ~0x7fffffflu); }  // 26 bits: two multiply exactly

fn horner(z: f64, c0: f64, c1: f64, c2: f64, c3: f64, rest: f64) -> f64 {
    return fma(z, fma(z, fma(z, fma(z, rest, c3), c2), c1), c0);
}

fn div_f64(a: f64, b: f64) -> f64 { return pin_f64(a) / apart_f64(b); }  // or a driver folds x / 0 to 0

fn times_modulo64(a: i64, b: i64, divisor: i64) -> i64 {
    let inverse = 1.0 / f64(divisor);
    let rough = a * b - i64(f64(a) * f64(b) * inverse) * divisor;
    return rough - i64(floor(f64(rough) * inverse + 0.5)) * divisor;
}

fn rem_f64(a: f64, b: f64) -> f64 {
    // As rem_f32 does it.
    let defined = is_finite_f64(a) & !is_nan_f64(b) & !is_zero64(b);
    let divisor = i64(max(significand_of(b), 1lu));
    let shift = u32(max(exponent_of(a) - exponent_of(b), 0));
    var power = times_modulo64(1li << (shift >> 6u), 1li << ((shift + 32u) >> 6u), divisor);
    power = times_modulo64(power, power << ((shift >> 4u) & 1u), divisor);
    power = times_modulo64(power, power << ((shift >> 3u) & 1u), divisor);
    power = times_modulo64(power, power << ((shift >> 2u) & 1u), divisor);
    power = times_modulo64(power, power << ((shift >> 1u) & 1u), divisor);
    power = times_modulo64(power, power << (shift & 1u), divisor);
    let near = times_modulo64(power, i64(significand_of(a)), divisor);
    let rest = select(near, near + divisor, near < 0li);
    let left = copysign_f64(scaled_by(f64(rest), exponent_of(b)), a);
    return select(nan64(), select(left, a, magnitude64(a) < magnitude64(b)), defined);
}

fn mod_f64(a: f64, b: f64) -> f64 {
    let r = rem_f64(a, b);
    return select(select(r, r + b, sign_bit_f64(r) != sign_bit_f64(b)), copysign_f64(0.0, b), is_zero64(r));
}

fn floor_div_f64(a: f64, b: f64) -> f64 {
    let r = select(rem_f64(a, b), 0.0, is_zero64(b));
    let down = !is_zero64(r) & (sign_bit_f64(r) != sign_bit_f64(b));
    let near = pin_f64(pin_f64(div_f64(a - r, b)) - select(0.0lf, 1.0lf, down));
    let whole = floor_f64(near) + select(0.0lf, 1.0lf, near - floor(near) > 0.5);  // NumPy rounds a half down
    return copysign_f64(whole, negated_if(a, sign_bit_f64(b)));
}

fn sqrt_f64(x: f64) -> f64 {
    let bits = bitcast<u64>(x);
    return select(select(nan64(), x, bits <= 0x8000000000000000lu), sqrt(x), bits < 0x7ff0000000000000lu);
}

fn hypot_f64(a: f64, b: f64) -> f64 {
    let n = max(exponent_of(a), exponent_of(b));
    let scaled = vec2(scaled_by(a, -n), scaled_by(b, -n));
    let size = scaled_by(sqrt(fma(scaled.x, scaled.x, scaled.y * scaled.y)), n);
    return select(select(nan64(), size, ordered64(a, b)), infinity64(), is_inf_f64(a) | is_inf_f64(b));
}

fn exp_tail(r: f64) -> f64 {
    // exp(r) - 1 - r, for |r| <= 0.35.
    var p = fma(r, fma(r, 1.6087170907940627e-10, 2.0918952345998524e-09), 2.5052069612234677e-08);
    p = horner(r, 1.984126984126277e-4, 2.4801587338540415e-5, 2.755731924861721e-6, 2.7557261055508104e-7, p);
    p = horner(r, 0.16666666666666666, 0.04166666666666668, 0.008333333333333333, 0.001388888888887828, p);
    return r * r * fma(r, p, 0.5);
}

fn exp_of_sum(head: f64, tail: f64, n: i32) -> f64 {
    // 2^n exp(head + tail), for a tiny tail. Only the last sum rounds by much, so a representable result is exact.
    let x = clamp(head, -800.0, 800.0);
    let k = floor(x * 1.4426950408889634 + 0.5);
    let high = pin_f64(fma(k, -0.6931471806019545, x));  // log 2 in two parts, the first of 32 bits
    let low = fma(k, 4.2009150726810846e-11, select(0.0, tail, x == head));
    let sum = pin_f64(1.0 + high);
    let rest = pin_f64(pin_f64(high - pin_f64(sum - 1.0)) + low + exp_tail(high + low));
    return select(scaled_by(sum + rest, i32(k) + n), head, is_nan_f64(head));
}

fn exp_f64(x: f64) -> f64 { return exp_of_sum(x, 0.0, 0); }

fn exp2_f64(x: f64) -> f64 {
    let modest = clamp(x, -1100.0, 1100.0);
    let k = floor(modest + 0.5);
    return select(exp_of_sum(pin_f64(modest - k) * 0.6931471805599453, 0.0, i32(k)), x, is_nan_f64(x));
}

fn expm1_f64(x: f64) -> f64 { return copysign_f64(select(exp_f64(x) - 1.0, x + exp_tail(x), abs(x) < 0.35), x); }

fn long_log(x: f64) -> vec2<f64> {
    // log |x| to about 58 bits, as a head of 26 and a tail. With |x| = 2^e (1 + f), it is e log 2 + 2 atanh(s).
    let whole = bitcast<i64>(f64(significand_of(x)));  // normal, even if x is not
    let shift = (whole - 0x3fe6a09e667f3bcdli) >> 52u;  // leaves 1 + f within a factor of sqrt(2) of 1
    let e = f64(i32(shift) + exponent_of(x));
    let f = pin_f64(bitcast<f64>(whole - (shift << 52u)) - 1.0);
    let inverse = 1.0 / (2.0 + f);
    let s_head = head_of(f * inverse);
    let s_tail = fma(-s_head, pin_f64(f - head_of(f)), pin_f64(pin_f64(f - 2.0 * s_head) - s_head * head_of(f)));
    let s = fma(s_tail, inverse, s_head);
    let z = s * s;
    var p = fma(z, fma(z, fma(z, 0.13089629160674623, 0.13268485680654427), 0.1538625044794019), 0.18181795442371984);
    p = horner(z, 0.6666666666666666, 0.4000000000000089, 0.2857142857079543, 0.2222222239356661, p);
    let small = pin_f64(fma(s * z, p, fma(2.0 * s_tail, inverse, e * -4.2009150726810846e-11)));
    let head = head_of(e * 0.6931471806019545 + 2.0 * s_head + small);
    return vec2(head, pin_f64(pin_f64(pin_f64(e * 0.6931471806019545 - head) + 2.0 * s_head) + small));
}

fn log_times(x: f64, head: f64, tail: f64) -> f64 {
    // (head + tail) log x, for a head of 26 bits. It rounds once, so a power of the base gives a whole number.
    let parts = long_log(x);
    let value = parts.x * head + pin_f64(fma(parts.x, tail, parts.y * (head + tail)));
    let within = select(select(x, value, is_finite_f64(x)), nan64(), sign_bit_f64(x));
    return pin_f64(select(within, neg_f64(infinity64()), is_zero64(x)));
}

fn log_f64(x: f64) -> f64 { return log_times(x, 1.0, 0.0); }

fn log2_f64(x: f64) -> f64 { return log_times(x, 1.4426950514316559, -1.0542692476429138e-08); }

fn log10_f64(x: f64) -> f64 { return log_times(x, 0.4342944845557213, -2.6524694553078553e-09); }

fn log1p_f64(x: f64) -> f64 {
    let sum = pin_f64(1.0 + x);
    let lost = select(0.0, (x - pin_f64(sum - 1.0)) / sum, is_ordinary64(sum));
    return copysign_f64(log_f64(sum) + lost, x);
}

fn pow_f64(a: f64, b: f64) -> f64 {
    let logarithm = long_log(a);
    let y = clamp(b, -1e30, 1e30);  // enough to take any base but 1 out of range
    let tail = fma(pin_f64(y - head_of(y)), logarithm.x, y * logarithm.y);
    let extreme = select(0.0, infinity64(), is_zero64(a) == sign_bit_f64(b));
    let size = select(extreme, exp_of_sum(head_of(y) * logarithm.x, tail, 0), is_ordinary64(a));
    let whole = magnitude64(trunc_f64(b)) == magnitude64(b);
    let odd = whole & (floor(y * 0.5) != y * 0.5);
    let undefined = !ordered64(a, b) | (sign_bit_f64(a) & is_ordinary64(a) & !whole);
    let is_one = is_zero64(b) | (bitcast<u64>(a) == 0x3ff0000000000000lu);
    return select(select(negated_if(size, odd & sign_bit_f64(a)), nan64(), undefined), 1.0, is_one);
}

fn cbrt_f64(x: f64) -> f64 {
    let logarithm = long_log(x);
    let third = head_of(logarithm.x / 3.0);
    let size = exp_of_sum(third, (pin_f64(logarithm.x - 3.0 * third) + logarithm.y) / 3.0, 0);
    return select(x, copysign_f64(size, x), is_ordinary64(x));
}

fn high_product(a: u64, b: u64) -> u64 {
    let middle = (a >> 32u) * u64(u32(b)) + ((u64(u32(a)) * u64(u32(b))) >> 32u);
    return (a >> 32u) * (b >> 32u) + (middle >> 32u) + ((u64(u32(a)) * (b >> 32u) + u64(u32(middle))) >> 32u);
}

fn far_quarter_turns(x: f64) -> vec2<f64> {
    // Payne and Hanek: the fraction of a turn depends on just 192 bits of 1 / (2 pi), chosen by the exponent.
    var words = array(
        0x0000000000000000lu, 0x28be60db9391054alu, 0x7f09d5f47d4d3770lu, 0x36d8a5664f10e410lu, 0x7f9458eaf7aef158lu,
        0x6dc91b8e909374b8lu, 0x01924bba82746487lu, 0x3f877ac72c4a69cflu, 0xba208d7d4baed121lu, 0x3a671c09ad17df90lu,
        0x4e64758e60d4ce7dlu, 0x272117e2ef7e4a0elu, 0xc7fe25fff7816603lu, 0xfbcbc462d6829b47lu, 0xdb4d9fb3c9f2c26dlu,
        0xd3d18fd9a797fa8blu, 0x5d49eeb1faf97c5elu, 0xcf41ce7de294a4balu, 0x9afed7ec47e35742lu, 0x1580cc11bf1edaealu,
    );
    let first = u32(max(exponent_of(x) + 64, 0));
    let near = vec4(words[first / 64u], words[first / 64u + 1u], words[first / 64u + 2u], words[first / 64u + 3u]);
    let bits = (near.xyz << vec3u(first % 64u)) | ((near.yzw >> vec3u(1u)) >> vec3u(63u - first % 64u));
    let m = significand_of(x);
    let low = m * bits.y + high_product(m, bits.z);
    let high = m * bits.x + high_product(m, bits.y) + select(0lu, 1lu, low < m * bits.y);
    let quarters = (high + (1lu << 61u)) >> 62u;
    let left = f64(bitcast<i64>(high - (quarters << 62u))) + f64(low) * 0x1p-64;
    return vec2(select(nan64(), left * 3.4061215800865545e-19, is_finite_f64(x)), f64(quarters));  // 2 pi / 2^64
}

fn sine_series(x: f64, z: f64) -> f64 {
    // sin(x) if z is -x^2, and sinh(x) if it is x^2, for |x| <= 0.8.
    let p = horner(z, 1.0 / 362880.0, 1.0 / 39916800.0, 1.0 / 6227020800.0, 1.0 / 1307674368e3, 1.0 / 355687428096e3);
    return fma(x * z, fma(z, fma(z, fma(z, p, 1.0 / 5040.0), 1.0 / 120.0), 1.0 / 6.0), x);
}

fn cosine_and_sine(angle: f64) -> vec2<f64> {
    let x = abs(angle);
    let k = floor(x * 0.6366197723675814 + 0.5);
    let rough = pin_f64(fma(k, -6.077100506303966e-11, pin_f64(fma(k, -1.5707963267341256, x))));  // 33 bits each
    var reduced = vec2(fma(k, -2.0222662487959506e-21, rough), k);  // x less k quarter turns, and k
    if magnitude64(x) >= 0x4130000000000000lu { reduced = far_quarter_turns(x); }  // from 2^20
    let z = -(reduced.x * reduced.x);
    let p = horner(z, 1.0 / 40320.0, 1.0 / 3628800.0, 1.0 / 479001600.0, 1.0 / 87178291200.0, 1.0 / 20922789888e3);
    let near = vec2(horner(z, 1.0, 0.5, 1.0 / 24.0, 1.0 / 720.0, p), sine_series(reduced.x, z));
    let quarters = u32(reduced.y);
    let turned = select(near, near.yx, (quarters & 1u) != 0u);
    let below = ((quarters & 2u) != 0u) != sign_bit_f64(angle);
    return vec2(negated_if(turned.x, ((quarters + 1u) & 2u) != 0u), negated_if(turned.y, below));
}

fn sin_f64(x: f64) -> f64 { return cosine_and_sine(x).y; }

fn cos_f64(x: f64) -> f64 { return cosine_and_sine(x).x; }

fn tan_f64(x: f64) -> f64 {
    let point = cosine_and_sine(x);
    return point.y / point.x;
}

fn atan2_f64(y: f64, x: f64) -> f64 {
    let steep = magnitude64(y) > magnitude64(x);
    let quotient = abs(select(y, x, steep) / select(x, y, steep));
    let ratio = select(quotient, select(1.0lf, 0.0lf, is_zero64(x)), magnitude64(y) == magnitude64(x));
    let wide = ratio > 0.41421356;  // past pi / 8, measure from the diagonal
    let t = select(ratio, (ratio - 1.0) / (ratio + 1.0), wide);
    let z = t * t;
    var p = fma(z, fma(z, -0.019174543572021332, 0.03922974453661223), -0.05085383488842831);
    p = horner(z, -0.0909090457366906, 0.07692183087342026, -0.06664509989818045, 0.058581362519061465, p);
    p = horner(z, -0.3333333333333333, 0.19999999999995513, -0.1428571428466518, 0.11111111015146714, p);
    var angle = fma(t * z, p, t) + select(0.0lf, 0.7853981633974483lf, wide);
    angle = select(angle, 1.5707963267948966 - angle, steep);
    angle = select(angle, 3.141592653589793 - angle, sign_bit_f64(x));
    return select(nan64(), copysign_f64(angle, y), ordered64(x, y));
}

fn atan_f64(x: f64) -> f64 { return atan2_f64(x, 1.0); }

fn other_leg(x: f64) -> f64 { return sqrt_f64(pin_f64(1.0 - x) * pin_f64(1.0 + x)); }

fn asin_f64(x: f64) -> f64 { return atan2_f64(x, other_leg(x)); }

fn acos_f64(x: f64) -> f64 { return atan2_f64(other_leg(x), x); }

fn cosh_f64(x: f64) -> f64 {
    let half = exp_of_sum(abs(x), 0.0, -1);
    return half + 0.25 / half;
}

fn sinh_f64(x: f64) -> f64 {
    let half = exp_of_sum(abs(x), 0.0, -1);
    return copysign_f64(select(half - 0.25 / half, sine_series(x, x * x), abs(x) < 0.8), x);
}

fn tanh_f64(x: f64) -> f64 {
    let t = pin_f64(expm1_f64(2.0 * min(abs(x), 20.0)));
    return select(copysign_f64(t / (t + 2.0), x), x, is_nan_f64(x));
}

fn asinh_f64(x: f64) -> f64 {
    let a = abs(x);
    let large = a > 1e9;  // where the square may overflow, the answer is log(2 a)
    let size = log1p_f64(select(a + a * a / (1.0 + sqrt(a * a + 1.0)), a - 1.0, large));
    return select(x, copysign_f64(size + select(0.0lf, 0.6931471805599453lf, large), x), is_finite_f64(x));
}

fn acosh_f64(x: f64) -> f64 {
    let d = pin_f64(x - 1.0);
    let value = log1p_f64(select(d + sqrt(d * (x + 1.0)), d, x > 1e9)) + select(0.0lf, 0.6931471805599453lf, x > 1e9);
    return select(nan64(), value, ge_f64(x, 1.0));
}

fn atanh_f64(x: f64) -> f64 {
    let size = 0.5 * log1p_f64(2.0 * abs(x) / (1.0 - abs(x)));
    return select(nan64(), copysign_f64(size, x), le_f64(abs(x), 1.0));
}

fn erf_near_zero64(x: f64) -> f64 {
    let z = x * x;
    var p = 1.4725865480556744e-06lf;
    p = horner(z, 0.00522397737302147, -0.0008548297753674966, 0.00012053335124353741, -1.4845849259707869e-05, p);
    return x * horner(z, 1.1283791670955126, -0.37612638903183476, 0.11283791670925353, -0.026866170632887928, p);
}

fn erfc_of_size64(x: f64) -> f64 {
    // erfc |x|, from 0.5 on. (a + 4) exp(a^2) erfc(a) is nearly a polynomial in t.
    let a = min(abs(x), 28.0);
    let inverse = 1.0 / (a + 4.0);
    let t = (a - 4.0) * inverse;
    var p = fma(t, fma(t, fma(t, 4.696711041614e-09, 8.446810081769e-08), -8.495327402527e-08), -7.996121170914e-07);
    p = horner(t, -3.6226317455664716e-06, -1.8866862260132166e-05, 4.66348010954249e-06, 1.4343024907156991e-06, p);
    p = horner(t, 0.006112056144610922, -0.00028095931228562797, -0.00045505585000850857, 0.0001768149211475733, p);
    p = horner(t, 0.33085158787998625, -0.1740109372436717, 0.07638151486578038, -0.026370053284696465, p);
    p = horner(t, 1.0959956610004913, -0.976548729080883, 0.7732087022652022, -0.5408538313131216, p);
    let head = head_of(a);  // exp would magnify the rounding of a^2
    return select(pin_f64(p * inverse) * exp_of_sum(-head * head, pin_f64(head - a) * (head + a), 0), x, is_nan_f64(x));
}

fn erf_f64(x: f64) -> f64 { return copysign_f64(select(1.0 - erfc_of_size64(x), erf_near_zero64(x), abs(x) < 0.5), x); }

fn erfc_f64(x: f64) -> f64 {
    let far = erfc_of_size64(x);
    return select(select(far, 2.0 - far, sign_bit_f64(x)), 1.0 - erf_near_zero64(x), abs(x) < 0.5);
}
